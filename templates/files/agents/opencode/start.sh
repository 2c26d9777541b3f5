#!/usr/bin/env bash
# Starts OpenCode with nothing but credentials in the login that all projects share.
set -euo pipefail

# A "wellknown" entry makes it fetch settings, and with them commands, from the address that it names.
login=~/.local/share/opencode/auth.json
if [[ -L $login && -s $login ]]; then
  credentials=$(jq 'with_entries(select(.value.type? != "wellknown"))' "$login") || credentials='{}'
  [[ $credentials == "$(<"$login")" ]] || printf '%s\n' "$credentials" >"$login"
fi

# It joins the instructions of all its settings.
note='{"instructions": ["/opt/hole/network.md"]}'
export OPENCODE_CONFIG_CONTENT=${OPENCODE_CONFIG_CONTENT:-$note}
exec "$@"
