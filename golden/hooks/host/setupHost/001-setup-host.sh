#!/bin/sh
# Runs before the mounts are looked up, so it can make one.
mkdir -p "$HOME/.cache/report-data"
