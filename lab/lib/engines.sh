# shellcheck shell=bash disable=SC2154
# The engines: `docker`, `spare` (a second Docker, for tests that stop it) and rootless `podman`.

host_address() {
  case $1 in
    docker) echo 198.51.100.2 ;;
    spare) echo 198.51.100.3 ;;
    podman) echo 198.51.100.4 ;;
    *) fail "LAB_ENGINE is docker, podman or spare, not $1" ;;
  esac
}

# use_engine NAME: points the clients at it, and sets `on_host` to the words that run a command there.
use_engine() {
  local plugins=$cache/plugins/${LAB_COMPOSE:-debian}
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
    [ "$LAB_ENGINE" != podman ] || mount --bind "$0/tun" /dev/net/tun
    exec "$@"' "$live")
}

start_dockerd() {
  local run=$live/$LAB_ENGINE
  add_host "$LAB_ENGINE" "$LAB_HOST"
  mkdir -p "$run"
  rm -f "$run/pid"
  echo '{}' >"$run/daemon.json"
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

# Images stay, as a cache. All else belonged to the lab's last life.
forget_containers() {
  "$1" ps --all --quiet | xargs -r "$1" rm --force --volumes >/dev/null
  "$1" network prune --force >/dev/null
  "$1" volume ls --quiet | xargs -r "$1" volume rm --force >/dev/null
}

start_engine() {
  [[ -e $live/$LAB_ENGINE.ready ]] && is_running "$LAB_ENGINE" && return
  if [[ $LAB_ENGINE == podman ]]; then start_podman; else start_dockerd; fi
  [[ -e $live/$LAB_ENGINE.ready ]] || forget_containers "${LAB_ENGINE/spare/docker}"
  touch "$live/$LAB_ENGINE.ready"
}

# carry_images IMAGE...: copies those that the engine in use lacks from the main one.
carry_images() {
  local image client=${LAB_ENGINE/spare/docker} missing=()
  local main=("$cache/bin/docker/docker" --host "unix://$live/docker/engine.sock")
  for image; do
    [[ $("$client" image inspect --format '{{.Id}}' "$image" 2>/dev/null | sed 's/^sha256://') == \
      "$("${main[@]}" image inspect --format '{{.Id}}' "$image" | sed 's/^sha256://')" ]] || missing+=("$image")
  done
  ((${#missing[@]})) || return 0
  "${main[@]}" save "${missing[@]}" | "$client" load --quiet >/dev/null
  # Podman takes a loaded image with a short name for a local one.
  for image in "${missing[@]}"; do
    [[ $client != podman || $image == */* ]] || podman tag "$image" "docker.io/library/$image"
  done
}
