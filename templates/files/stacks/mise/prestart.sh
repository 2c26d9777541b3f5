#!/bin/sh
# The project's tool file is the agent's to edit, so it is read here, behind the gateway,
# and not in the unfiltered image build.
mise install --quiet >&2 ||
  echo "warning: mise could not install the project's tools; 'hole logs --denied' names the hosts to allow" >&2
