#!/bin/sh
set -eu
# The name of ICU's package holds its version, which differs between base images.
apt-install '?name(^libicu[0-9]+$)' libstdc++6
