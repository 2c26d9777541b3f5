# The sandbox's own Docker daemon. It runs rootless, from Debian's packages.
FROM debian:trixie-slim

# With file capabilities in place of setuid, the id mappers work without CAP_SYS_ADMIN.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates curl docker.io git haproxy iproute2 iptables libcap2-bin procps \
      rootlesskit slirp4netns uidmap xz-utils \
 && rm -rf /var/lib/apt/lists/* \
 && find / -xdev -type f -perm /6000 -exec chmod ug-s {} + \
 && setcap cap_setuid=ep /usr/bin/newuidmap \
 && setcap cap_setgid=ep /usr/bin/newgidmap

# Only the filter in front of the image cache may enter the folder that holds its socket.
RUN install -d -m 0750 -g haproxy /var/lib/hole-cache
