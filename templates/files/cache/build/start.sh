#!/bin/sh
# Runs the cache as an unprivileged user. It exits when it cannot reach Docker Hub.
set -eu

if [ -n "${HOLE_CERTIFICATES:-}" ]; then
  printf '%s\n' "$HOLE_CERTIFICATES" >/usr/local/share/ca-certificates/hole.crt
  update-ca-certificates >/dev/null 2>&1
fi

chown docker-registry: /run/cache /var/lib/docker-registry
# Each sidecar decides who may connect, by the folder that it mounts the socket under.
umask 0
exec setpriv --reuid docker-registry --regid docker-registry --clear-groups \
  docker-registry serve /etc/hole/config.yml
