# The pull-through cache for Docker Hub that all sandboxes share.
FROM debian:trixie-slim

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates curl docker-registry \
 && rm -rf /var/lib/apt/lists/*

COPY build/ /etc/hole/
CMD ["sh", "/etc/hole/start.sh"]
