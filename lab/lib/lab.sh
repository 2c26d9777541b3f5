# shellcheck shell=bash source-path=lab disable=SC2154
# Bringing the whole lab up and down.

# shellcheck source=lab/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
source "$lab/lib/tools.sh"
source "$lab/lib/network.sh"
source "$lab/lib/engines.sh"
source "$lab/lib/podman.sh"
source "$lab/lib/cluster.sh"
source "$lab/lib/images.sh"
source "$lab/lib/release.sh"

is_up() { [[ -e $live/ready ]] && is_running dns && is_running docker; }

start_lab() {
  local jobs=()
  is_up && return
  stop_lab
  prepare_machine
  once docker fetch_docker &
  jobs+=($!)
  once gvisor bootstrap trixie "$cache/gvisor" --variant=extract --include=runsc &
  jobs+=($!)
  debian_root trixie &
  jobs+=($!)
  debian_root bookworm &
  await "${jobs[@]}" $!
  install -d -o "$lab_user" -g "$lab_user" "${LAB_DIR:?}/home"
  start_world
  start_example_site
  start_relays
  # Tests start this engine, and a namespace that they made would not outlive the mounts of their `lab/run`.
  add_host spare "$(host_address spare)"
  use_engine docker
  start_engine
  touch "$live/ready"
}

# Also clears up after a lab that was killed, or only half started.
stop_lab() {
  local name
  rm -f "$live/ready"
  stop_cluster
  stop_podman
  for name in "${docker_engines[@]}"; do stop_daemon "$name"; done
  for name in "$live"/pids/*; do stop_daemon "${name##*/}"; done
  for name in podman "${docker_engines[@]}" world; do remove_namespace "$namespace_prefix-$name"; done
  rm -rf --one-file-system "$live" "${LAB_DIR:?}/home"
}

# Brings up what LAB_ENGINE and LAB_COMPOSE ask for, and points the clients at it.
ensure_up() {
  local engine=${LAB_ENGINE:-docker}
  require_root
  host_address "$engine" >/dev/null
  [[ ${LAB_COMPOSE:-debian} =~ ^(debian|current)$ ]] || fail "LAB_COMPOSE is debian or current, not $LAB_COMPOSE"
  is_up || LAB_COMPOSE=debian locked lab start_lab
  [[ ${LAB_COMPOSE:-} != current ]] || once compose fetch_current_compose
  once servers fetch_servers
  once squid fetch_squid
  once git conda_install "$cache/git" 'git>=2.48'
  use_engine docker
  make_stand_ins
  [[ $engine != docker ]] || return 0
  use_engine "$engine"
  locked "$engine" start_other_engine
}

start_other_engine() {
  if [[ $LAB_ENGINE == kubernetes ]]; then
    start_cluster
    return
  fi
  [[ -e $live/$LAB_ENGINE.stocked ]] && is_running "$LAB_ENGINE" && return
  start_engine
  carry_images debian:trixie-slim ubuntu:24.04
  touch "$live/$LAB_ENGINE.stocked"
}
