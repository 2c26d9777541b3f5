#!/bin/bash
# Starts the rootless daemon and waits until it answers. Runs as root, and only once the
# network is sealed. A second run brings the certificates up to date.
#
#   start.sh UID GID MIRROR     (the address of the image cache, or empty)
set -euo pipefail

uid=$1 gid=$2 mirror=$3
here=/etc/hole
state=/run/hole-docker
log=/var/log/dockerd.log

answers() {
  curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null http://127.0.0.1:2375/_ping
}

trust_certificates() {
  local folder=/usr/local/share/ca-certificates
  if ! cmp -s /run/hole/certificates.pem "$folder/hole.crt"; then
    cp /run/hole/certificates.pem "$folder/hole.crt"
    update-ca-certificates >/dev/null 2>&1
  fi
}

# The ids that nested containers run under.
subordinate_ids() {
  local own=$1 map=$2 count=65536 first=1000000000 total
  total=$(awk '{ sum += $3 } END { printf "%.0f", sum }' "$map")
  if ((total > first + 2 * count)); then
    # Far from any account of the host.
    ((own < first || own >= first + count)) || first=$((own + 1))
    echo "daemon-user:$first:$count"
  else
    # The engine is rootless itself: share out what it gave us.
    ((own <= 1)) || echo "daemon-user:1:$((own - 1))"
    ((own + 1 >= total)) || echo "daemon-user:$((own + 1)):$((total - own - 1))"
  fi
}

create_user() {
  # First in the files, since a stock account may have the same number.
  sed -i '/^daemon-user:/d' /etc/passwd
  sed -i "1i daemon-user:x:$uid:$gid::/var/lib/docker:/usr/sbin/nologin" /etc/passwd
  subordinate_ids "$uid" /proc/self/uid_map >/etc/subuid
  subordinate_ids "$gid" /proc/self/gid_map >/etc/subgid
}

# A user namespace may mount a proc or sysfs only as visible as one that is already there.
uncover_kernel_files() {
  mountpoint -q /var/lib/hole/sysfs && return
  mount -t proc -o nosuid,nodev,noexec proc /proc
  # Where only root can get at it. The sysfs of this network namespace is read-only for good.
  unshare --net mount --mkdir -t sysfs -o nosuid,nodev,noexec sysfs /var/lib/hole/sysfs
}

start_daemon() {
  create_user
  uncover_kernel_files
  # The node is this container's own copy, with the mode that it has on the host.
  chmod 0666 /dev/net/tun 2>/dev/null || true
  # After a halt, what the last daemon left here would pass for a running one.
  rm -rf "$state"
  install -d -m 0700 -o "$uid" -g "$gid" "$state"
  chown "$uid:$gid" /var/lib/docker
  env -i PATH="$PATH" HOME=/var/lib/docker XDG_RUNTIME_DIR="$state" \
    setsid setpriv --reuid "$uid" --regid "$gid" --clear-groups --bounding-set=-all,+setuid,+setgid \
    rootlesskit --state-dir="$state/rootlesskit" \
    --net=slirp4netns --mtu=65520 --disable-host-loopback \
    --slirp4netns-sandbox=auto --slirp4netns-seccomp=auto \
    --port-driver=builtin --publish=0.0.0.0:2375:2375/tcp \
    --copy-up=/etc --copy-up=/run --propagation=rslave \
    bash "$here/daemon.sh" "$mirror" </run/hole/environment >"$log" 2>&1 &
  daemon=$!
}

explain_failure() {
  echo "the Docker sidecar's daemon did not start:" >&2
  tail -n 15 "$log" >&2
  echo "It needs a host that allows unprivileged user namespaces: see the sysctls" \
    "user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns." >&2
  exit 1
}

trust_certificates
bash "$here/hub.sh" "$mirror"
daemon=$(pgrep --oldest --exact rootlesskit) || start_daemon
for _ in {1..1200}; do
  answers && exit 0
  kill -0 "$daemon" 2>/dev/null || break
  sleep 0.1
done
explain_failure
