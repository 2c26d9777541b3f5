# shellcheck shell=bash disable=SC2154
# The engines, which docs/lab.md describes. `spare` is a second Docker, for tests that stop it.

docker_engines=(docker-rootless docker-containerd spare docker)

host_address() {
  case $1 in
    docker) echo 198.51.100.2 ;;
    spare) echo 198.51.100.3 ;;
    podman) echo 198.51.100.4 ;;
    docker-containerd) echo 198.51.100.5 ;;
    docker-rootless) echo 198.51.100.6 ;;
    kubernetes) host_address docker ;;
    *) fail "LAB_ENGINE is one of kubernetes podman ${docker_engines[*]}, not $1" ;;
  esac
}

engine_client() { if [[ $LAB_ENGINE == podman ]]; then echo podman; else echo docker; fi; }

# use_engine NAME: points the clients at it, and sets `on_host` to the words that run a command there.
use_engine() {
  local plugins=$cache/plugins/${LAB_COMPOSE:-debian}
  if [[ $1 == kubernetes ]]; then
    use_cluster
    return
  fi
  LAB_HOST=$(host_address "$1")
  export LAB_ENGINE=$1 LAB_HOST LAB_NAMESPACES=/run/netns/$namespace_prefix
  export LAB_USER=$lab_user DOCKER_HOST=unix://$live/$1/engine.sock
  export DOCKER_CONFIG=$live/clients/${LAB_COMPOSE:-debian} LAB_PLUGINS=$plugins
  unset DOCKER_CONTEXT
  if [[ $1 == podman ]]; then
    export LAB_BIN=$cache/bin/podman HOLE_RUNTIME=podman
  else
    export LAB_BIN=$cache/bin/docker
    unset HOLE_RUNTIME
  fi
  export PATH=$LAB_BIN:$PATH
  [[ -L $DOCKER_CONFIG/cli-plugins ]] || {
    mkdir -p "$DOCKER_CONFIG"
    ln -sfn "$plugins" "$DOCKER_CONFIG/cli-plugins"
  }
  # Not `ip netns exec`: that remounts /sys and hides the cgroups from the engine.
  # shellcheck disable=SC2016
  on_host=(nsenter --net="$LAB_NAMESPACES-$1" unshare --mount --propagation slave sh -ec '
    mount --bind "$0/resolv.conf" /etc/resolv.conf
    case $LAB_ENGINE in podman | docker-rootless) mount --bind "$0/tun" /dev/net/tun && mount --bind "$0/fuse" /dev/fuse ;; esac
    exec "$@"' "$live")
}

# For rootless engines: the machine's own devices may be closed to all but root.
make_devices() {
  [[ -e $live/tun ]] || mknod -m 666 "$live/tun" c 10 200
  [[ -e $live/fuse ]] || mknod -m 666 "$live/fuse" c 10 229
}

# The setting belongs to the host's network namespace, so the machine keeps its own.
filter_bridges() {
  [[ -d /proc/sys/net/bridge ]] || fail "$LAB_ENGINE needs br_netfilter; run: modprobe br_netfilter"
  ip netns exec "$namespace_prefix-$LAB_ENGINE" sysctl -qw net.bridge.bridge-nf-call-iptables=1
}

# Debian's runsc cannot start a network stack of its own on Linux 6.9 and later, so it uses the kernel's.
runsc_entry() {
  if [[ ${LAB_RUNSC:-} ]]; then
    echo "{\"path\": \"$LAB_RUNSC\"}"
  else
    echo "{\"path\": \"$cache/gvisor/usr/bin/runsc\", \"runtimeArgs\": [\"--network=host\"]}"
  fi
}

start_dockerd() {
  local run=$live/$LAB_ENGINE
  add_host "$LAB_ENGINE" "$LAB_HOST"
  mkdir -p "$run"
  rm -f "$run/pid"
  if [[ $LAB_ENGINE == docker-containerd ]]; then
    filter_bridges
    echo '{"features": {"containerd-snapshotter": true}}'
  elif [[ $LAB_ENGINE == docker ]]; then
    echo "{\"runtimes\": {\"runsc\": $(runsc_entry)}}"
  else
    echo '{}'
  fi >"$run/daemon.json"
  # The machine's own containerd and plug-ins, if it has any, are hidden from this engine.
  # shellcheck disable=SC2016
  is_running "$LAB_ENGINE" || start_daemon "$LAB_ENGINE" "${on_host[@]}" sh -ec '
    for folder in containerd docker; do
      mkdir -p "/run/$folder" "$0/$folder"
      mount --bind "$0/$folder" "/run/$folder"
    done
    SSL_CERT_FILE=$LAB_DIR/cache/ca/roots.pem exec dockerd "$@"' "$run" \
    --config-file "$run/daemon.json" --host "$DOCKER_HOST" --group "$lab_user" --pidfile "$run/pid" \
    --data-root "$LAB_DIR/storage/$LAB_ENGINE" --exec-root "$run/exec" --shutdown-timeout 2
  wait_until docker version
}

start_rootless_dockerd() {
  local run=$live/$LAB_ENGINE storage=$LAB_DIR/storage/$LAB_ENGINE
  apt_install rootlesskit slirp4netns
  add_host "$LAB_ENGINE" "$LAB_HOST"
  make_devices
  # The process ids that a killed engine left would name other processes in the next one's namespace.
  is_running "$LAB_ENGINE" || rm -rf --one-file-system "$run"
  install -d -o "$lab_user" -g "$lab_user" -m 711 "$run" "$storage"
  chmod a+x "$LAB_DIR/storage"
  # With a process namespace of their own, the containers end when the lab kills the engine.
  is_running "$LAB_ENGINE" || start_daemon "$LAB_ENGINE" "${on_host[@]}" \
    setpriv --reuid "$lab_user" --regid "$lab_user" --init-groups \
    env -i HOME="$run" XDG_RUNTIME_DIR="$run" PATH="$LAB_BIN:/usr/bin:/usr/sbin" SSL_CERT_FILE="$cache/ca/roots.pem" \
    DOCKERD_ROOTLESS_ROOTLESSKIT_FLAGS=--pidns "$cache/docker/usr/share/docker.io/contrib/dockerd-rootless.sh" \
    --host "$DOCKER_HOST" --data-root "$storage" --shutdown-timeout 2
  wait_until docker version
}

# Images stay, as a cache. All else belonged to the lab's last life.
forget_containers() {
  "$1" ps --all --quiet | xargs -r "$1" rm --force --volumes >/dev/null
  "$1" network prune --force >/dev/null
  "$1" volume ls --quiet | xargs -r "$1" volume rm --force >/dev/null
}

start_engine() {
  [[ -e $live/$LAB_ENGINE.ready ]] && is_running "$LAB_ENGINE" && return
  case $LAB_ENGINE in
    podman) start_podman ;;
    docker-rootless) start_rootless_dockerd ;;
    *) start_dockerd ;;
  esac
  [[ -e $live/$LAB_ENGINE.ready ]] || forget_containers "$(engine_client)"
  touch "$live/$LAB_ENGINE.ready"
}

# carry_images IMAGE...: copies those that the engine in use lacks from the main one.
carry_images() {
  local image client identity='{{.Id}}' missing=()
  local main=("$cache/bin/docker/docker" --host "unix://$live/docker/engine.sock")
  client=$(engine_client)
  # The containerd store gives the same image another id.
  [[ $LAB_ENGINE != docker-containerd ]] || identity='{{.Created}} {{.RootFS.Layers}}'
  for image; do
    [[ $("$client" image inspect --format "$identity" "$image" 2>/dev/null | sed 's/^sha256://') == \
      "$("${main[@]}" image inspect --format "$identity" "$image" | sed 's/^sha256://')" ]] || missing+=("$image")
  done
  ((${#missing[@]})) || return 0
  "${main[@]}" save "${missing[@]}" | "$client" load --quiet >/dev/null
  # Podman takes a loaded image with a short name for a local one.
  for image in "${missing[@]}"; do
    [[ $client != podman || $image == */* ]] || podman tag "$image" "docker.io/library/$image"
  done
}
