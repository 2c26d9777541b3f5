# shellcheck shell=bash disable=SC2154
# What the lab downloads and makes once.

prepare_machine() {
  apt_install ca-certificates curl debian-archive-keyring git iproute2 iptables mmdebstrap \
    openssl procps python3 runc socat uidmap
  id "$lab_user" >/dev/null 2>&1 ||
    useradd --no-create-home --home-dir "$LAB_DIR/home" --shell /bin/bash --user-group "$lab_user"
  once authorities make_authorities
}

# The stand-in images trust `public`, as real ones trust the public authorities. None trusts `private`.
make_authorities() {
  local name
  mkdir -p "$cache/ca"
  for name in public private; do
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
      -subj "/CN=hole lab $name authority" -addext keyUsage=critical,keyCertSign,cRLSign \
      -keyout "$cache/ca/$name.key" -out "$cache/ca/$name.crt" 2>/dev/null
  done
  cat /etc/ssl/certs/ca-certificates.crt "$cache/ca/public.crt" >"$cache/ca/roots.pem"
}

# bootstrap SUITE TARGET OPTION...: from this machine's Debian mirror, if it has one.
bootstrap() {
  local mirror
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | grep -m1 '^http' || true)
  rm -rf "$2"
  # Its own mount namespace leaves no mounts behind if it is killed.
  unshare --mount mmdebstrap --quiet "${@:3}" "$1" "$2" ${mirror:+"$mirror"}
}

# debian_root SUITE: makes $cache/SUITE.tar.
debian_root() { once "$1" bootstrap "$1" "$cache/$1.tar" --variant=minbase; }

fetch_docker() {
  local usr=$cache/docker/usr
  say "fetching Docker"
  # Debian 13's engine and client run on Debian 12; its runc does not, so that is the machine's.
  bootstrap trixie "$cache/docker" --variant=extract \
    --include=docker.io,containerd,docker-cli,docker-compose,docker-buildx
  mkdir -p "$cache/bin/docker" "$cache/plugins/debian"
  ln -sf "$usr"/bin/{docker,containerd*} "$usr"/sbin/{dockerd,docker-proxy} "$cache/bin/docker/"
  ln -sf "$usr/bin/tini-static" "$cache/bin/docker/docker-init"
  ln -sf "$usr"/libexec/docker/cli-plugins/* "$cache/plugins/debian/"
}

# unpack_packages FOLDER PACKAGE...: without installing them, so that the machine gains no service.
unpack_packages() (
  rm -rf "$1"
  mkdir -p "$1"
  cd "$1" || exit
  locked apt apt_update
  locked apt apt-get download -qq -o APT::Sandbox::User=root "${@:2}"
  for package in *.deb; do dpkg-deb --extract "$package" .; done
)

fetch_servers() {
  apt_install git-lfs ntfs-3g openssh-client rsync tmux
  unpack_packages "$cache/servers" docker-registry openssh-server
}

fetch_squid() {
  unpack_packages "$cache/squid" squid-openssl squid-langpack libecap3 libltdl7 libnetfilter-conntrack3 libnfnetlink0
}

fetch_current_compose() {
  say "fetching the current Compose"
  conda_install "$cache/compose" docker-compose
  mkdir -p "$cache/plugins/current"
  ln -sf "$cache/plugins/debian/docker-buildx" "$cache/plugins/current/"
  ln -sf "$(find "$cache/compose" -type f -name docker-compose -print -quit)" "$cache/plugins/current/"
}
