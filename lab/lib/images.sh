# shellcheck shell=bash disable=SC2154
# Stand-ins for official images. Each file in lab/images/ makes one; see docs/lab.md.

# stand_in NAME: runs lab/images/NAME, unless this text of it has run before.
stand_in() {
  once "image-$1-$(cksum <"$lab/images/$1" | cut -d' ' -f1)" make_stand_in "$1"
}

make_stand_in() {
  local context=$cache/contexts/$1
  say "making the stand-in image $1"
  rm -rf "$context"
  mkdir -p "$context"
  (
    cd "$context" || exit
    # shellcheck disable=SC1090
    source "$lab/images/$1"
  )
  rm -rf "$context"
}

# build_image TAG...: builds the Dockerfile on standard input, with the current folder as its context.
build_image() {
  cat >Dockerfile
  docker build --progress plain "${@/#/--tag=}" . >"$live/logs/image-${PWD##*/}.log" 2>&1 || {
    tail -n 40 "$live/logs/image-${PWD##*/}.log" >&2
    fail "could not build $1"
  }
}

# base_dockerfile SUITE: prints the start of an image that is set up as the official ones are, and that
# fetches and trusts what this machine does.
base_dockerfile() {
  local registry index
  debian_root "$1"
  ln "$cache/$1.tar" root.tar
  mkdir -p files/usr/local/share/ca-certificates files/usr/sbin files/etc/{apt/apt.conf.d,dpkg/dpkg.cfg.d}
  cp /usr/local/share/ca-certificates/*.crt files/usr/local/share/ca-certificates/ 2>/dev/null || true
  cp "$cache/ca/public.crt" files/usr/local/share/ca-certificates/lab.crt
  cp "$cache/ca/roots.pem" files/usr/local/share/lab-roots.pem
  install /dev/stdin files/usr/sbin/policy-rc.d <<<$'#!/bin/sh\nexit 101'
  printf '%s\n' force-unsafe-io path-exclude=/usr/share/{doc,man,locale}/'*' 'path-include=/usr/share/man/man?' \
    >files/etc/dpkg/dpkg.cfg.d/lab
  printf '%s;\n' 'Acquire::Languages "none"' 'Acquire::Retries "3"' \
    'Acquire::https::CaInfo "/usr/local/share/lab-roots.pem"' \
    'DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb /var/cache/apt/*.bin"; }' >files/etc/apt/apt.conf.d/lab
  registry=$(npm_registry) index=$(pypi_index)
  cat <<DOCKERFILE
FROM scratch
ADD root.tar /
COPY files/ /
ENV NPM_CONFIG_CAFILE=/usr/local/share/lab-roots.pem PIP_CERT=/usr/local/share/lab-roots.pem UV_SYSTEM_CERTS=1 \
  ${registry:+NPM_CONFIG_REGISTRY=$registry} ${index:+PIP_INDEX_URL=$index UV_DEFAULT_INDEX=$index}
CMD ["bash"]
DOCKERFILE
}

make_stand_ins() {
  local script jobs=()
  for script in "$lab"/images/*; do
    stand_in "${script##*/}" &
    jobs+=($!)
  done
  await "${jobs[@]}"
}
