#!/usr/bin/env bash
# Fits a prebuilt image, which was made for another user or for none, to this host's user.
set -euo pipefail

built_for=
[[ -e /usr/local/share/hole/user ]] && read -r built_for </usr/local/share/hole/user
[[ $built_for == "$HOLE_USER:$HOLE_UID:$HOLE_GID:$HOLE_USER_HOME" ]] && exit 0

IFS=: read -r _ old_uid _ old_home <<<"$built_for"
owner=$HOLE_UID:$HOLE_GID
bash /opt/hole/mirror-user --running

# A mounted home that is the user's already is the host's own, or was fitted at an earlier start.
if mountpoint -q "$HOLE_USER_HOME" && [[ $(stat -c %u "$HOLE_USER_HOME") == "$HOLE_UID" ]]; then
  exit 0
fi

# Mounts are named one by one: with some storage drivers, they are on the same device as the image.
mounts=()
while read -r _ _ _ _ escaped _; do
  printf -v mount %b "${escaped//\\/\\0}"
  [[ $mount != "$HOLE_USER_HOME"/* || ! -e $mount ]] || mounts+=(-samefile "$mount" -prune -o)
done </proc/self/mountinfo

if [[ -n $old_home && $old_home != "$HOLE_USER_HOME" && -d $old_home && ! -L $old_home ]]; then
  bash /opt/hole/merge-folder "$old_home" "$HOLE_USER_HOME" "$owner"
  # Installed tools and the image's PATH still name the old home.
  if [[ $old_uid != 0 && $HOLE_USER_HOME != "$old_home"/* ]] && ! grep -qF " $old_home" /proc/self/mountinfo; then
    mv "$old_home" "$old_home.built"
    ln -s "$HOLE_USER_HOME" "$old_home"
  fi
fi
find "$HOLE_USER_HOME" "${mounts[@]}" \( -uid 0 -o -uid "${old_uid:-0}" \) -exec chown -h "$owner" {} +
