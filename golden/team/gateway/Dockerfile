# The image of the gateway and of netlock. It holds no configuration: that is mounted at /etc/hole.
FROM debian:trixie-slim
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates dnsmasq-base iproute2 nftables socat \
 && rm -rf /var/lib/apt/lists/* \
 && dnsmasq --version | grep -q ' nftset'
