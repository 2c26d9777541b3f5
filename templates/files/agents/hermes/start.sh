#!/usr/bin/env bash
# Starts Hermes knowing where to find out about a refusal.
set -euo pipefail

# The variable would replace the user's own hint.
if ! grep -qsE 'environment_hint:.*[[:alnum:]|>]' ~/.hermes/config.yaml; then
  export HERMES_ENVIRONMENT_HINT=${HERMES_ENVIRONMENT_HINT-$(</opt/hole/network.md)}
fi
exec "$@"
