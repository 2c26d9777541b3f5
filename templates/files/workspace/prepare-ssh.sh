#!/bin/bash
# Points ssh and git at what the host delivered. Nobody may be there to confirm a new host.
mkdir -p /etc/ssh/ssh_config.d
cat >/etc/ssh/ssh_config.d/hole.conf <<'END'
GlobalKnownHostsFile /etc/ssh/ssh_known_hosts /run/hole/ssh/known_hosts
StrictHostKeyChecking accept-new
END
git -C / config --system --replace-all include.path /run/hole/ssh/gitconfig '^/run/hole/ssh/'
