#!/usr/bin/env bash
# Answers Claude Code's first-run questions, which the sandbox has made moot.
set -euo pipefail

# Whoever includes ~/.claude.json means that file, not the one in the folder.
mountpoint -q ~/.claude.json && unset CLAUDE_CONFIG_DIR
config=${CLAUDE_CONFIG_DIR:-$HOME}/.claude.json
login=${CLAUDE_SECURESTORAGE_CONFIG_DIR:-${CLAUDE_CONFIG_DIR:-$HOME/.claude}}/.credentials.json

# A subscription login goes before an API key that merely happens to be set.
key_answer=approved
grep -qs claudeAiOauth "$login" && key_answer=rejected

[[ -s $config ]] || { mkdir -p "${config%/*}" && echo '{}' >"$config"; }
if answered=$(jq --arg answer "$key_answer" --arg folder "$PWD" '
  .hasCompletedOnboarding = true
  | .projects[$folder].hasTrustDialogAccepted = true
  | (env.ANTHROPIC_API_KEY // "")[-20:] as $key
  | if $key == "" then . else
      .customApiKeyResponses |= ({approved: [], rejected: []} + . | map_values(. - [$key]) | .[$answer] += [$key])
    end' "$config") && [[ $answered != "$(<"$config")" ]]; then
  printf '%s\n' "$answered" >"$config"
fi

# It takes only one addition to its prompt, and the user's goes first.
[[ $* == *--append-system-prompt* ]] || set -- "$1" --append-system-prompt "$(</opt/hole/network.md)" "${@:2}"
exec "$@"
