#!/bin/sh
# Your own files for these tools may hold passwords, so the sandbox gets files with the addresses alone.
set -euf
mark='Written at each start by the stack mirrors'

# Leaves a file alone that is not its own.
write() {
  if [ ! -e "$1" ] || grep -qF "$mark" "$1"; then
    mkdir -p "${1%/*}"
    cat >"$1"
  fi
}

[ -z "${CARGO_MIRROR-}" ] || write "${CARGO_HOME:-$HOME/.cargo}/config.toml" <<END
# $mark
[source.crates-io]
replace-with = "mirror"
[source.mirror]
registry = "$CARGO_MIRROR"
END

[ -z "${MAVEN_MIRROR-}" ] || write "$HOME/.m2/settings.xml" <<END
<!-- $mark -->
<settings><mirrors><mirror>
  <id>mirror</id><url>$MAVEN_MIRROR</url><mirrorOf>${MAVEN_MIRROR_OF:-central}</mirrorOf>
</mirror></mirrors></settings>
END

[ -z "${GRADLE_MIRROR-}" ] || write "${GRADLE_USER_HOME:-$HOME/.gradle}/init.d/mirror.gradle" <<END
// $mark
def redirect = { repositories ->
  repositories.withType(MavenArtifactRepository).configureEach { repository ->
    if (repository.name == 'MavenRepo') { repository.url = '$GRADLE_MIRROR'; repository.allowInsecureProtocol = true }
  }
}
beforeSettings { redirect(it.pluginManagement.repositories); redirect(it.dependencyResolutionManagement.repositories) }
allprojects { redirect(it.buildscript.repositories); redirect(it.repositories) }
END

[ -z "${NPM_SCOPES-}" ] || {
  echo "# $mark"
  for scope in $NPM_SCOPES; do echo "@${scope%%=*}:registry=${scope#*=}"; done
} | write "$HOME/.npmrc"
