#!/bin/sh
set -eu
pip-install poetry poetry
