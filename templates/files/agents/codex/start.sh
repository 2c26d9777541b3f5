#!/usr/bin/env bash
# Starts Codex trusting the project, with a way to log in that works in a container.
set -euo pipefail

program=$1
shift
login=${CODEX_HOME:-$HOME/.codex}/auth.json
options=(
  -c check_for_update_on_startup=false
  -c analytics.enabled=false
  -c "projects={$(jq -n --arg folder "$PWD" '$folder')={trust_level=\"trusted\"}}"
)

# The option would replace the user's own instructions.
if ! grep -qs developer_instructions "${login%/*}/config.toml" /etc/codex/config.toml .codex/config.toml; then
  options+=(-c "developer_instructions='''$(</opt/hole/network.md)'''")
fi

if [[ -s $login ]]; then
  :
elif [[ -n ${OPENAI_API_KEY:-} ]]; then
  # `codex login --with-api-key` would store the gateway's placeholder as the login of every project.
  options+=(
    -c model_provider=openai-key
    -c 'model_providers.openai-key={name="OpenAI", base_url="https://api.openai.com/v1", env_key="OPENAI_API_KEY"}'
  )
elif [[ -t 0 && -t 2 ]]; then
  echo "Codex is not logged in. A browser cannot call back into the sandbox, so this uses a device code." >&2
  # Logging in deletes the old file first, and here that is the link to the shared login.
  scratch=$(mktemp -d)
  if CODEX_HOME=$scratch "$program" login --device-auth; then
    mkdir -p "${login%/*}"
    (umask 077 && cat "$scratch/auth.json" >"$login")
  fi
  rm -rf "$scratch"
fi
exec "$program" "${options[@]}" "$@"
