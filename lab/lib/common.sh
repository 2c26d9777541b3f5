# shellcheck shell=bash disable=SC2034
# Names, paths and small helpers that every lab script shares.

set -euo pipefail
umask 022

lab=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
repository=$(dirname "$lab")
LAB_DIR=${LAB_DIR:-/var/tmp/hole-lab}
[[ $LAB_DIR == /* ]] || LAB_DIR=$PWD/$LAB_DIR
LAB_DIR=${LAB_DIR%/}
export LAB_DIR
export PATH=$PATH:/usr/sbin:/sbin

cache=$LAB_DIR/cache # downloads, certificates and stamps: outlives `down`
live=$LAB_DIR/live   # sockets, process ids, logs and zones: made afresh by `up`
lab_user=hole-lab
resolver=198.51.100.1
namespace_prefix=hole-lab-$(cksum <<<"$LAB_DIR" | cut -d' ' -f1)

say() { echo "lab: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

require_root() { ((EUID == 0)) || fail "the lab makes network namespaces, so it needs root; try sudo"; }

# locked NAME COMMAND...: runs COMMAND while no other lab script holds NAME.
locked() {
  mkdir -p "$LAB_DIR/locks"
  (
    flock 9
    "${@:2}" 9>&-
  ) 9>"$LAB_DIR/locks/$1"
}

# once NAME COMMAND...: runs COMMAND unless it has succeeded before.
once() { [[ -e $cache/done/$1 ]] || locked "$1" run_and_stamp "$@"; }

run_and_stamp() {
  [[ -e $cache/done/$1 ]] && return
  mkdir -p "$cache/done"
  "${@:2}"
  touch "$cache/done/$1"
}

# await PID...: waits for all of these jobs, and fails if one did.
await() {
  local pid status=0
  for pid; do wait "$pid" || status=$?; done
  return "$status"
}

# wait_until COMMAND...: gives COMMAND two minutes to succeed.
wait_until() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $* (logs are in $live/logs)"
    sleep 0.1
  done
}

# A process id alone may have been reused; with the start time it names one process.
start_time() {
  local stat fields
  { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 1
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
}

# start_daemon NAME COMMAND...
start_daemon() {
  local pid
  (
    cd /
    ulimit -n "$(ulimit -Hn)"
    pid=$BASHPID
    echo "$pid $(start_time $pid)" >"$live/pids/$1"
    exec setsid "${@:2}"
  ) </dev/null >>"$live/logs/$1.log" 2>&1 &
  disown
  wait_until is_running "$1"
}

is_running() {
  local pid started
  [[ -e $live/pids/$1 ]] && read -r pid started <"$live/pids/$1" && [[ $(start_time "$pid") == "$started" ]]
}

# stop_daemon NAME [SIGNAL]
stop_daemon() {
  local pid deadline=$((SECONDS + 30))
  if is_running "$1"; then
    read -r pid _ <"$live/pids/$1"
    kill -s "${2:-TERM}" "$pid" 2>/dev/null || true
    while is_running "$1"; do
      ((SECONDS < deadline)) || kill -KILL "$pid" 2>/dev/null || true
      sleep 0.05
    done
  fi
  rm -f "$live/pids/$1"
}

# apt_install PACKAGE...: installs those that the machine lacks.
apt_install() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  locked apt apt_update_and_install "${missing[@]}"
}

# Other sources may be broken on this machine; if Debian's are, the next step says so.
apt_update() { apt-get update -qq >/dev/null 2>&1 || true; }

apt_update_and_install() {
  apt_update
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

# conda_install PREFIX SPEC...: makes PREFIX afresh from conda-forge.
conda_install() {
  command -v micromamba >/dev/null || fail "install micromamba: it fetches ${*:2} from conda-forge"
  rm -rf "$1"
  locked conda micromamba create --quiet --yes --root-prefix "$cache/conda" --prefix "$1" \
    --override-channels --channel conda-forge "${@:2}" >/dev/null
}
