# shellcheck shell=bash disable=SC2154
# Rootless Podman, run by the lab's user.

fetch_podman() {
  local prefix=$cache/podman
  say "fetching Podman"
  conda_install "$prefix" podman=5
  # conda-forge's Podman lacks these two helpers.
  unpack_packages "$prefix/debian" aardvark-dns catatonit
  install -d -o "$lab_user" "$prefix/etc/cni"
}

configure_podman() {
  local prefix=$cache/podman run=$live/podman
  install -d -o "$lab_user" -g "$lab_user" -m 700 "$run" "$LAB_DIR/storage/podman"
  chmod a+x "$LAB_DIR/storage"
  mkdir -p "$cache/bin/podman" "$run/.config/containers"
  cat >"$run/.config/containers/containers.conf" <<CONF
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
helper_binaries_dir = ["$prefix/lib/podman", "$prefix/libexec/podman", "$prefix/bin", "$prefix/debian/usr/lib/podman", "$prefix/debian/usr/bin"]
[network]
network_backend = "netavark"
default_rootless_network_cmd = "slirp4netns"
CONF
  cat >"$run/.config/containers/storage.conf" <<CONF
[storage]
driver = "overlay"
graphroot = "$LAB_DIR/storage/podman"
runroot = "$run/containers"
CONF
  echo 'unqualified-search-registries = ["docker.io"]' >"$run/.config/containers/registries.conf"
  cp "$prefix/etc/containers/policy.json" "$run/.config/containers/"
  # Each test has its own environment, and root may call it too; all must meet the same Podman.
  install /dev/stdin "$cache/bin/podman/podman" <<SCRIPT
#!/bin/sh
[ "\$(id -u)" != 0 ] || exec setpriv --reuid $lab_user --regid $lab_user --init-groups "\$0" "\$@"
[ -x . ] && [ -x "\$PWD" ] || cd /
export HOME="$run" XDG_RUNTIME_DIR="$run" XDG_CONFIG_HOME="$run/.config" DOCKER_CONFIG="$run/client"
export CONTAINERS_REGISTRIES_CONF="$run/.config/containers/registries.conf" PODMAN_IGNORE_CGROUPSV1_WARNING=1
export PATH="$prefix/bin:\$PATH:/usr/sbin"
exec "$prefix/bin/podman" "\$@"
SCRIPT
}

start_podman() {
  once podman-programs fetch_podman
  add_host podman "$LAB_HOST"
  configure_podman
  make_devices
  # Podman's later commands join the namespaces that this first one makes.
  start_daemon podman "${on_host[@]}" podman system service --time 0 "$DOCKER_HOST"
  wait_until curl -fs --unix-socket "${DOCKER_HOST#unix://}" http://podman/_ping
}

stop_podman() {
  if is_running podman; then
    nsenter --net="/run/netns/$namespace_prefix-podman" timeout 30 "$cache/bin/podman/podman" \
      rm --all --force --time 0 >/dev/null 2>&1 || true
  fi
  stop_daemon podman
}
