#!/bin/sh
set -eu
npm-install "opencode-ai@${HOLE_AGENT_VERSION:-latest}" opencode
