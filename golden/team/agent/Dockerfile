# The agent's image. What many people share comes first and what is personal last, so that
# the slow layers are built once.

FROM ubuntu:24.04
USER root
ENV LANG=C.UTF-8
# build.allow. Only hole can put the filter in place, so no other build gets further.
ARG HOLE_BUILD_IS_FILTERED
RUN [ -n "$HOLE_BUILD_IS_FILTERED" ] || { echo 'build.allow is set: build this with `hole build`' >&2; exit 1; }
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

# agent claude
COPY build/agents/claude/ /usr/local/share/hole/agents/claude/
RUN chmod -R 755 /usr/local/share/hole/agents/claude \
 && run-script /usr/local/share/hole/agents/claude/install-root.sh

# stack node
COPY build/stacks/node/ /usr/local/share/hole/stacks/node/
RUN chmod -R 755 /usr/local/share/hole/stacks/node \
 && run-script /usr/local/share/hole/stacks/node/install-root.sh

# build.allow
ARG HOLE_BUILD_ALLOW=807ee4eb73dbb562

# The host's user, mirrored.
COPY build/mirror-user /usr/local/share/hole/
ARG HOLE_USER
ARG HOLE_UID
ARG HOLE_GID
ARG HOLE_USER_HOME
RUN bash /usr/local/share/hole/mirror-user
USER $HOLE_UID:$HOLE_GID
ENV HOME=$HOLE_USER_HOME USER=$HOLE_USER

# agent claude
ENV CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1" \
    CLAUDE_CONFIG_DIR="$HOME/.claude" \
    ENABLE_CLAUDEAI_MCP_SERVERS="false" \
    IS_SANDBOX="1"

# stack node
ENV NPM_CONFIG_PREFIX="$HOME/.local" \
    PATH="$HOME/.local/bin:$PATH"
