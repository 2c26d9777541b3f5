#!/bin/sh
# Opens the way to the image cache if the bundle has hub.cfg, and cuts it if not.
set -eu

if [ ! -e /etc/hole/hub.cfg ] || [ ! -d /var/lib/hole/cache ]; then
  pkill -KILL --uid haproxy --exact haproxy || true
elif ! pgrep --uid haproxy --exact haproxy >/dev/null; then
  haproxy -D -f /etc/hole/hub.cfg
fi
