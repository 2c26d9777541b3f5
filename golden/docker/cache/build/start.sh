#!/bin/sh
# Runs the cache as an unprivileged user. It exits when it cannot reach Docker Hub.
set -eu

if [ -n "${HOLE_CERTIFICATES:-}" ]; then
  printf '%s\n' "$HOLE_CERTIFICATES" >/usr/local/share/ca-certificates/hole.crt
  update-ca-certificates >/dev/null 2>&1
fi

chown docker-registry: /run/cache /var/lib/docker-registry
# In a sidecar, the socket is mounted where only the filter in front of it can connect.
umask 0
exec setpriv --reuid docker-registry --regid docker-registry --clear-groups \
  docker-registry serve /etc/hole/config.yml
