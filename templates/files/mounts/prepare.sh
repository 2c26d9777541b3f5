#!/bin/bash
# Checks that the engine sees the host's folders, and hands the user what the engine made as root.
set -euo pipefail

# Each list holds paths that end with NUL.
list() {
  local -n paths=$1
  paths=()
  # shellcheck disable=SC2034 # It names the caller's variable.
  [[ ! -e /run/hole/mounts/$1 ]] || mapfile -d '' -t paths <"/run/hole/mounts/$1"
}
declare -a witnesses trees links
list witnesses
list trees
list links

seen=$((${#witnesses[@]} == 0))
for witness in "${witnesses[@]}"; do
  [[ ! -e $witness && ! -L $witness ]] || seen=1
done
if ((!seen)); then
  echo "the engine sees the project ${witnesses[0]%/*} as empty, so its virtual machine does not share that folder" >&2
  echo "hint: move the project under your home folder, or add it to the engine's shared folders" >&2
  exit 1
fi

owner=$HOLE_UID:$HOLE_GID
# shellcheck source=/dev/null
source /opt/hole/are-own

in_tree() {
  local tree
  for tree in "${trees[@]}"; do
    [[ $1/ != "$tree"/* ]] || return 0
  done
  return 1
}

# A link stands for each file that is included in the home. What it covers comes back when the include goes.
made=/opt/hole-files.links
if [[ -e $made ]]; then
  while read -rd '' link; do
    [[ ! -L $link ]] || within "${link%/*}" rm -- "${link##*/}"
    [[ ! -e $link.hole-covered ]] || within "${link%/*}" mv -nT -- "${link##*/}"{.hole-covered,} || true
  done <"$made"
  rm "$made"
fi
for ((at = 0; at < ${#links[@]}; at += 2)); do
  link=${links[at]}
  printf '%s\0' "$link" >>"$made"
  [[ -d ${link%/*} ]] || mkdir -p -- "${link%/*}"
  within "${link%/*}" ln -sT --backup=simple --suffix=.hole-covered -- "${links[at + 1]}" "${link##*/}"
done

# The parents of every mount and link under the home, but for those that are the host's own folders.
declare -A parents=()
while read -r target; do
  printf -v target %b "$target"
  while target=${target%/*} && [[ $target == "$HOLE_USER_HOME"/* ]]; do
    in_tree "$target" || [[ ! -O $target || ! -w $target ]] || parents[$target]=1
  done
done < <(
  findmnt --raw --noheadings --output TARGET
  printf '%s\n' "${links[@]//\\/\\\\}"
)
for parent in "${!parents[@]}"; do
  within "${parent%/*}" chown -h -- "$owner" "${parent##*/}"
done
