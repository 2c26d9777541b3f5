#!/bin/sh
set -eu
pip-install "hermes-agent[anthropic]${HOLE_AGENT_VERSION:+==$HOLE_AGENT_VERSION}" hermes
