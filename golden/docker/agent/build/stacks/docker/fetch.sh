#!/bin/sh
# These programs need only the C library, and run on older systems than the one they come from.
set -eu
apt-install docker-buildx docker-cli docker-compose
install -D -t /opt/docker-client/bin /usr/bin/docker
install -D -t /opt/docker-client/libexec/docker/cli-plugins /usr/libexec/docker/cli-plugins/docker-*
