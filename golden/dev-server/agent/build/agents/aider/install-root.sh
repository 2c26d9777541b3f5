#!/bin/sh
set -eu
pip-install "aider-chat${HOLE_AGENT_VERSION:+==$HOLE_AGENT_VERSION}" aider
