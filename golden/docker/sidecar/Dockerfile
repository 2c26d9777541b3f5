# The sandbox's own Docker daemon. It runs rootless, from Debian's packages.
FROM debian:trixie-slim

# Nothing here is setuid, so the daemon's user has no way to root; the id mappers get one capability each.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates curl docker.io git iproute2 iptables libcap2-bin procps \
      rootlesskit slirp4netns uidmap xz-utils \
 && rm -rf /var/lib/apt/lists/* \
 && find / -xdev -type f -perm /6000 -exec chmod ug-s {} + \
 && setcap cap_setuid=ep /usr/bin/newuidmap \
 && setcap cap_setgid=ep /usr/bin/newgidmap

# What is mounted under /var/lib/hole is out of the daemon's reach. A project may lie under /root.
RUN install -d -m 0700 /var/lib/hole && chmod 0755 /root
