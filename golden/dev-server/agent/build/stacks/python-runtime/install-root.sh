#!/bin/sh
set -eu
install -m 755 pip-install /usr/local/bin/
