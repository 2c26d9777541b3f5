#!/bin/sh
set -eu
npm-install "@anthropic-ai/claude-code@${HOLE_AGENT_VERSION:-latest}" claude
