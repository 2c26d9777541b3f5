#!/usr/bin/env bash
# Fits a prebuilt image, which was made for another user or for none, to this host's user.
set -euo pipefail

built_for=
[[ -e /usr/local/share/hole/user ]] && read -r built_for </usr/local/share/hole/user
[[ $built_for == "$HOLE_USER:$HOLE_UID:$HOLE_GID:$HOLE_USER_HOME" ]] && exit 0

IFS=: read -r _ old_uid _ old_home <<<"$built_for"
owner=$HOLE_UID:$HOLE_GID
bash /opt/hole/mirror-user --running

# -xdev stays out of mounts, but would still name the mount points themselves.
claim() {
  find "$1" -xdev -uid "$2" -printf '%D %p\0' |
    sed -zn "s/^$(stat -c %d "$1") //p" | xargs -0r chown -h "$owner"
}

if [[ -n $old_home && $old_home != "$HOLE_USER_HOME" && -d $old_home && ! -L $old_home ]]; then
  bash /opt/hole/merge-folder "$old_home" "$HOLE_USER_HOME" "$owner"
  # Installed tools and the image's PATH still name the old home.
  if [[ $old_uid != 0 ]] && ! grep -qF " $old_home" /proc/self/mountinfo; then
    mv "$old_home" "$old_home.built"
    ln -s "$HOLE_USER_HOME" "$old_home"
  fi
fi
claim "$HOLE_USER_HOME" 0
[[ -z $old_uid ]] || claim "$HOLE_USER_HOME" "$old_uid"
