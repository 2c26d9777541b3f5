#!/bin/bash
# Does for a pod's volumes what other engines do by themselves.
chmod 755 /run/hole
chmod 700 /var/lib/hole-task
ln -sfn /run/exchange/refused /run/hole/refused

# The mark is out of the agent's reach: root must not copy into a home that the agent has been in.
mark=/var/lib/hole-task/seeded
[[ ! -e $mark ]] || exit 0
chmod 755 . "$HOLE_USER_HOME"
[[ ! -d /opt/hole-home ]] || cp -a /opt/hole-home/. "$HOLE_USER_HOME"
: >"$mark"
