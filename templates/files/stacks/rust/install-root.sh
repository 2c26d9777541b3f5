#!/bin/sh
set -eu
CARGO_HOME=/usr/local/cargo rustup component add clippy rustfmt
# The user, who does not exist yet, may add the toolchain that a project asks for.
find "$RUSTUP_HOME" -type d -exec chmod a+w {} +
