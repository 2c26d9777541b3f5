# One of the sandbox's images, with what a pod cannot mount.
ARG BASE=scratch
FROM $BASE
USER 0:0
# A pod's volume starts empty.
ARG HOME_FOLDER
RUN [ ! -d "$HOME_FOLDER" ] || cp -a "$HOME_FOLDER" /opt/hole-home
COPY guard /opt/hole-guard
