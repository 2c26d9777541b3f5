version: "0.1"
log:
  level: error
  accesslog:
    disabled: true
# A socket and no port: the cache is on no sandbox's network, so it cannot be a route.
http:
  net: unix
  addr: /run/cache/registry.sock
storage:
  filesystem:
    rootdirectory: /var/lib/docker-registry
  # Lets images expire after a week.
  delete:
    enabled: true
proxy:
  remoteurl: https://registry-1.docker.io
