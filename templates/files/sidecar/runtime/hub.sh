#!/bin/sh
# Opens the way to the image cache if it is given a word, and cuts it if not.
set -eu

server='hole-guard(/guard)? hub$'
if [ -z "$1" ] || [ ! -d /var/lib/hole/cache ]; then
  pkill -KILL --full "$server" || true
elif ! pgrep --full "$server" >/dev/null; then
  setsid --fork /opt/hole-guard/guard hub </dev/null >/var/log/hub.log 2>&1
fi
