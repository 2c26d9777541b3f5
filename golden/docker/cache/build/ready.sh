#!/bin/sh
# Waits until the cache answers. If the cache exits, its container ends this script too.
for _ in $(seq 300); do
  curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null \
    --unix-socket /run/cache/registry.sock http://cache/v2/ && exit 0
  sleep 0.1
done
echo "it did not answer within 30 seconds" >&2
exit 1
