# shellcheck shell=bash disable=SC2154
# Rootless Podman, run by the lab's user.

start_podman() { fail "Podman is not in the lab yet"; }

stop_podman() { :; }
