#!/usr/bin/env bash
# Starts OpenCode with nothing but credentials in the login that all projects share.
set -euo pipefail

# A "wellknown" entry makes it fetch settings, and with them commands, from the address that it names.
login=~/.local/share/opencode/auth.json
if [[ -L $login && -s $login ]]; then
  credentials=$(jq 'with_entries(select(.value.type? != "wellknown"))' "$login") || credentials='{}'
  [[ $credentials == "$(<"$login")" ]] || printf '%s\n' "$credentials" >"$login"
fi

# At each start it tries to download the library for plugins and tools, unless its lock file has that.
own=~/.config/opencode
stand_in='{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}'
if [[ $(find "$own/" -maxdepth 1 \( -name 'plugin*' -o -name 'tool*' -o -name package.json \) 2>/dev/null) ]]; then
  [[ $(cat "$own/package-lock.json" 2>/dev/null) != "$stand_in" ]] || rm "$own/package-lock.json"
elif [[ ! -e $own/package-lock.json ]] && mkdir -p "$own/node_modules" 2>/dev/null; then
  echo "$stand_in" >"$own/package-lock.json"
fi

# It joins the instructions of all its settings.
note='{"instructions": ["/opt/hole/network.md"]}'
export OPENCODE_CONFIG_CONTENT=${OPENCODE_CONFIG_CONTENT:-$note}
exec "$@"
