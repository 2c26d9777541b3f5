#!/bin/bash
# Sets git up in the container's own files. The user's configuration is never touched.
set -euo pipefail

command -v git >/dev/null || exit 0

if ! grep -qsF /run/hole/git/config /etc/gitconfig; then
  printf '\n[include]\n\tpath = /run/hole/git/config\n' >>/etc/gitconfig
fi

if [[ -s /run/hole/git/system-attributes && ! -e /etc/gitattributes ]]; then
  ln -sf /run/hole/git/system-attributes /etc/gitattributes
fi

# An image's own git gives way only where files are hidden.
if [[ -x /usr/bin/git ]] && ! cmp -s /opt/hole/git /usr/local/bin/git; then
  if [[ -e /run/hole/git/hides || ! -e /usr/local/bin/git ]] || grep -qs '^# Stands before git' /usr/local/bin/git; then
    install -m 755 /opt/hole/git /usr/local/bin/git
  fi
fi

if command -v git-lfs >/dev/null; then
  install -m 755 /opt/hole/git-hook /usr/local/bin/hole-git-hook
  grep -qsF 'git-lfs filter-process' /etc/gitconfig || git -C / lfs install --system --skip-repo >/dev/null
fi

state=/var/lib/hole-git
[[ -d $state ]] || install -d -o "$HOLE_UID" -g "$HOLE_GID" "$state"
# A copy, for `git config --global` to write to.
if [[ -e /run/hole/git/global ]] && ! cmp -s /run/hole/git/global "$state/global.delivered"; then
  for copy in global global.delivered; do
    install -T -m 644 -o "$HOLE_UID" -g "$HOLE_GID" /run/hole/git/global "$state/$copy"
  done
fi

if command -v perl >/dev/null; then
  mapfile -d '' -t trees </run/hole/git/trees
  # Under the user's ids, and saying nothing of a folder that is no repository.
  HOME=$HOLE_USER_HOME timeout 60 chroot --userspec="$HOLE_UID:$HOLE_GID" --skip-chdir / \
    perl /opt/hole/git-filter scan "${trees[@]}" 2>/dev/null || true
fi

# `git worktree prune` forgets a worktree whose .git is missing, so each one that is not mounted
# gets an empty stand-in. Only in the container's own files or in a hidden folder: never on the host.
[[ -s /run/hole/git/absent-worktrees ]] || exit 0
while IFS= read -r -d '' worktree; do
  [[ ! -e $worktree/.git ]] || continue
  nearest=$worktree
  while [[ ! -e $nearest ]]; do nearest=$(dirname -- "$nearest"); done
  target=$(findmnt --noheadings --output TARGET --target "$nearest")
  hidden=$(printf '%s\0' "${worktree#/}/.git" | /opt/hole-guard/guard hidden paths / 2>/dev/null | wc -c) || true
  if [[ $target == / || $target == "$HOLE_USER_HOME" || $hidden != 0 ]]; then
    mkdir -p -- "$worktree" && : >"$worktree/.git"
  fi
done </run/hole/git/absent-worktrees
