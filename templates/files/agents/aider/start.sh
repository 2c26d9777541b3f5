#!/usr/bin/env bash
# Starts Aider with a git identity. Without one it writes its own to the repository's config, which is read-only.
set -euo pipefail

count=${GIT_CONFIG_COUNT:-0}
for fallback in user.name=Aider user.email=aider@example.com; do
  if ! git config "${fallback%%=*}" >/dev/null; then
    export "GIT_CONFIG_KEY_$count=${fallback%%=*}" "GIT_CONFIG_VALUE_$count=${fallback#*=}"
    export GIT_CONFIG_COUNT=$((++count))
  fi
done

# The variable would replace the user's own list.
grep -qs '^read:' ~/.aider.conf.yml .aider.conf.yml || export AIDER_READ=${AIDER_READ-/opt/hole/network.md}
exec "$@"
