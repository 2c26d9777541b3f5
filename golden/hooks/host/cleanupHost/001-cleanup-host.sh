#!/bin/sh
# Other sandboxes may still use the folder.
if [ "$HOLE_IS_LAST_INSTANCE" = true ]; then
  find "$HOME/.cache/report-data" -mindepth 1 -type d -empty -delete
fi
