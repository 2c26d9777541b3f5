# Holds the sandbox's SSH key. It is an image of its own so that nothing a project installs
# ever runs beside the key.
FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client \
    && rm -rf /var/lib/apt/lists/*
