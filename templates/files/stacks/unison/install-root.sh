#!/bin/bash
set -euo pipefail
repository=https://debian.unison-lang.org
key=/usr/share/keyrings/unison.gpg
sources=/etc/apt/sources.list.d/unison.list

curl --fail --silent --show-error --location "$repository/public.gpg" | gpg --dearmor >"$key"
echo "deb [signed-by=$key] $repository/ trixie main" >"$sources"
apt-install unisonweb
# Later uses of apt, behind the gateway too, must not depend on this host.
rm "$sources" "$key"
