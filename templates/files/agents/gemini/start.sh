#!/usr/bin/env bash
# Gives Gemini defaults that spare the questions of a first run. Every settings file overrides them.
set -euo pipefail

method=
[[ -n ${GEMINI_API_KEY:-} ]] && method=gemini-api-key
[[ -s ~/.gemini/oauth_creds.json ]] && method=oauth-personal

shared=/etc/gemini-cli/system-defaults.json
[[ -e $shared ]] || shared=/dev/null
# An extension's context is added to the user's own, and replaces none of it.
# It stays out of a folder that is included from the host.
extension=~/.gemini/extensions/hole
if { grep -qs ' \.gemini' /run/hole/agent-state || ! mountpoint -q ~/.gemini; } && mkdir -p "$extension"; then
  echo '{"name": "hole", "version": "1.0.0"}' >"$extension/gemini-extension.json"
  cat /opt/hole/network.md >"$extension/GEMINI.md"
fi
defaults=$(jq -n --arg method "$method" --slurpfile shared "$shared" '
  {general: {enableAutoUpdate: false, enableAutoUpdateNotification: false}, privacy: {usageStatisticsEnabled: false}}
  * (if $method == "" then {} else {security: {auth: {selectedType: $method}}} end)
  * ($shared[0] // {})')
# Gemini passes over such a file unless root owns it and every folder above it.
place=/etc/hole-gemini-defaults.json
write=(tee "$place")
((EUID == 0)) || write=(sudo -n "${write[@]}")
if "${write[@]}" <<<"$defaults" &>/dev/null; then
  export GEMINI_CLI_SYSTEM_DEFAULTS_PATH=$place
fi
exec "$@"
