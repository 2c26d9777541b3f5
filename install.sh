#!/bin/sh
# Installs the latest release of hole, after checking its checksum.
#
#   HOLE_INSTALL_DIR   where to put it (default: ~/.local/bin)
#   HOLE_VERSION       another release than the latest, such as 0.1.0
#   HOLE_RELEASE_URL   where releases are; the copy of this script in a release has it filled in
set -eu

published_at=

fail() {
  echo "error: $1" >&2
  echo "hint: $2" >&2
  exit 1
}

fetch() {
  curl --fail --silent --show-error --location --proto-redir =https --url "$releases/$1" ||
    fail "cannot download $releases/$1" "check your connection and proxy settings, then try again"
}

asset_name() {
  from_source="build hole from source: cargo install --locked hole-sandbox"
  case $(uname -s) in
    Linux) system=linux ;;
    Darwin) system=darwin ;;
    *) fail "there is no release for $(uname -s)" "on Windows, install hole inside WSL" ;;
  esac
  case $(uname -m) in
    x86_64 | amd64) echo "hole-$system-amd64" ;;
    aarch64 | arm64) echo "hole-$system-arm64" ;;
    *) fail "there is no release for $(uname -m)" "$from_source" ;;
  esac
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d' ' -f1
}

check_path() {
  found=$(command -v hole || true)
  case :$PATH: in
    *":$folder:"* | *":$folder/:"*) ;;
    *) echo "warning: $folder is not on your PATH; add it in your shell's profile" >&2 ;;
  esac
  if [ -n "$found" ] && ! cmp -s "$found" "$folder/hole"; then
    echo "warning: $found comes first on your PATH, and will run instead" >&2
  fi
}

# In a function, so that a download of this script that breaks off runs nothing.
main() {
  releases=${HOLE_RELEASE_URL:-$published_at}
  releases=${releases%/}
  folder=${HOLE_INSTALL_DIR:-$HOME/.local/bin}
  [ -n "$releases" ] || fail "this copy of install.sh has no release address" \
    "use the copy that is attached to a release, or set HOLE_RELEASE_URL"
  command -v curl >/dev/null || fail "curl is not on your PATH" "install curl"

  asset=$(asset_name)
  version=${HOLE_VERSION:-$(fetch latest/download/VERSION)}
  version=${version#v}
  sums=$(fetch "download/v$version/SHA256SUMS")

  mkdir -p "$folder"
  new=$(mktemp "$folder/.hole-XXXXXX")
  trap 'rm -f "$new"' EXIT
  trap 'exit 1' HUP INT TERM
  fetch "download/v$version/$asset" >"$new"
  echo "$sums" | grep -qxF "$(sha256 <"$new")  $asset" ||
    fail "the downloaded $asset does not match the checksum of release $version" \
      "nothing was changed; try again, and report it if it happens twice"
  chmod 755 "$new"
  mv -f "$new" "$folder/hole"

  echo "installed hole $version as $folder/hole" >&2
  check_path
}

main
