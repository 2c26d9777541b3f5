#!/usr/bin/env bash
# Connects the agents' state folders to their login and to the user's shared files.
# Each line of the list is `KIND PATH [TARGET]`; a relative PATH lies in the home folder.
set -euo pipefail

list=/run/hole/agent-state
[[ -s $list ]] || exit 0
owner=$HOLE_UID:$HOLE_GID

if [[ ${1:-} != --as-user ]]; then
  # shellcheck source=/dev/null
  source /opt/hole/are-own
  while read -r kind path target; do
    if [[ $kind == shared && $path == /* ]]; then
      mkdir -p "${path%/*}"
      ln -sfn "$target" "$path"
    elif [[ $kind == mounted ]]; then
      # The engine made the parents of the mount as root.
      while [[ $path == */* ]]; do
        path=${path%/*}
        place=$HOLE_USER_HOME/$path
        within "${place%/*}" chown -h -- "$owner" "${place##*/}"
      done
    fi
  done <"$list"
  # The rest writes into host folders, where files must belong to the user.
  exec setpriv --reuid "$HOLE_UID" --regid "$HOLE_GID" --clear-groups bash "$0" --as-user <"$list"
fi

seed() {
  local built=/usr/local/share/hole/state/$1
  [[ ! -d $built ]] || bash /opt/hole/merge-folder "$built" "$HOLE_USER_HOME/$1" "$owner"
}

link() {
  [[ -d ${1%/*} ]] || mkdir -p "${1%/*}"
  [[ -L $1 || ! -e $1 ]] || mv -T --backup=numbered "$1" "$1.replaced"
  ln -sfn "$2" "$1"
}

while read -r kind path target; do
  [[ $path == /* ]] && continue
  place=$HOLE_USER_HOME/$path
  case $kind in
    mounted) seed "$path" ;;
    local)
      mkdir -p "$PWD/.hole/state/$target"
      [[ -e $PWD/.hole/state/.gitignore ]] || echo '*' >"$PWD/.hole/state/.gitignore"
      link "$place" "$PWD/.hole/state/$target"
      seed "$path"
      ;;
    login)
      # A link left there by another sandbox could lead the agent to any file of this one.
      [[ ! -L $target ]] || rm "$target"
      # An agent that replaced our link with a file has logged in anew.
      if [[ -f $place && ! -L $place && $place -nt $target ]]; then
        mv -T "$place" "$target"
      fi
      link "$place" "$target"
      ;;
    shared) link "$place" "$target" ;;
    unshared) [[ ! -L $place || $(readlink "$place") != "$target" ]] || rm "$place" ;;
  esac
done
