#!/bin/sh
set -eu
pip-install uv uv uvx
pip-install ruff ruff
pip-install mypy mypy
pip-install bandit bandit
