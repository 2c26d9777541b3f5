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

# stack python-runtime
RUN apt-install 'python3' 'python3-venv'
COPY build/stacks/python-runtime/ /usr/local/share/hole/stacks/python-runtime/
RUN chmod -R 755 /usr/local/share/hole/stacks/python-runtime \
 && run-script /usr/local/share/hole/stacks/python-runtime/install-root.sh

# agent aider
COPY build/agents/aider/ /usr/local/share/hole/agents/aider/
RUN chmod -R 755 /usr/local/share/hole/agents/aider \
 && run-script /usr/local/share/hole/agents/aider/install-root.sh

# stack python
RUN apt-install 'python-is-python3' 'python3-pip'
ENV PIP_BREAK_SYSTEM_PACKAGES="1"
COPY build/stacks/python/ /usr/local/share/hole/stacks/python/
RUN chmod -R 755 /usr/local/share/hole/stacks/python \
 && run-script /usr/local/share/hole/stacks/python/install-root.sh

# The host's user, mirrored.
COPY build/mirror-user /usr/local/share/hole/
ARG HOLE_USER
ARG HOLE_UID
ARG HOLE_GID
ARG HOLE_USER_HOME
RUN bash /usr/local/share/hole/mirror-user
USER $HOLE_UID:$HOLE_GID
ENV HOME=$HOLE_USER_HOME USER=$HOLE_USER

# agent aider
ENV AIDER_ANALYTICS="false" \
    AIDER_CHAT_HISTORY_FILE="$HOME/.aider/chat.history.md" \
    AIDER_CHECK_UPDATE="false" \
    AIDER_GITIGNORE="false" \
    AIDER_INPUT_HISTORY_FILE="$HOME/.aider/input.history" \
    AIDER_SHOW_RELEASE_NOTES="false" \
    LITELLM_LOCAL_MODEL_COST_MAP="True"

# stack python
ENV PATH="$HOME/.local/bin:$PATH"
