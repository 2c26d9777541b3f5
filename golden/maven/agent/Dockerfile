# The agent's image. What many people share comes first and what is personal last, so that
# the slow layers are built once.

FROM ubuntu:24.04
USER root
ENV LANG=C.UTF-8
COPY build/apt-install build/run-script /usr/local/bin/
RUN chmod 755 /usr/local/bin/apt-install /usr/local/bin/run-script
RUN apt-install ca-certificates curl git git-lfs jq less make nano openssh-client openssh-server patch procps python3 \
      python3-venv ripgrep rsync sudo tzdata unzip xz-utils \
 && rm -f /etc/ssh/ssh_host_* && update-ca-certificates
# Node and Python would otherwise use lists of their own.
ENV NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt

# stack node-runtime
COPY --from=node:24-bookworm-slim /usr/local /opt/node-runtime
ENV PATH="$PATH:/opt/node-runtime/bin"
COPY build/stacks/node-runtime/ /usr/local/share/hole/stacks/node-runtime/
RUN chmod -R 755 /usr/local/share/hole/stacks/node-runtime \
 && run-script /usr/local/share/hole/stacks/node-runtime/install-root.sh

# agent codex
COPY build/agents/codex/ /usr/local/share/hole/agents/codex/
RUN chmod -R 755 /usr/local/share/hole/agents/codex \
 && run-script /usr/local/share/hole/agents/codex/install-root.sh

# dependencies
RUN apt-install 'maven' 'openjdk-17-jdk'

# The host's user, mirrored.
COPY build/mirror-user /usr/local/share/hole/
ARG HOLE_USER
ARG HOLE_UID
ARG HOLE_GID
ARG HOLE_USER_HOME
RUN bash /usr/local/share/hole/mirror-user
USER $HOLE_UID:$HOLE_GID
ENV HOME=$HOLE_USER_HOME USER=$HOLE_USER
