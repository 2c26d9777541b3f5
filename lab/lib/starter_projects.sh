# shellcheck shell=bash disable=SC2034,SC2154
# The projects of lab/test-init. Each fills the current folder and the user's home, and sets `usual`.

node_project() {
  echo "{\"name\": \"app\", ${1:-} \"dependencies\": {\"is-number\": \"7.0.0\"}, \"scripts\": {\"test\": \"node test.js\"}}" >package.json
  echo "require('node:assert')(require('is-number')(7))" >test.js
}

project_npm() {
  node_project
  prepare '"node"' 'npm install --no-audit'
  usual='npm ci && npm test'
}

project_pnpm() {
  node_project
  prepare '"node"' 'pnpm install'
  usual='pnpm install --frozen-lockfile && pnpm test'
}

project_yarn() {
  node_project
  # The relay leads to npm's registry only.
  # shellcheck disable=SC2016
  prepare '"node"' 'yarn install --registry "$(npm config get registry)"'
  usual='yarn install --frozen-lockfile && yarn test'
}

project_berry() {
  node_project '"packageManager": "yarn@4.9.2",'
  usual='yarn install && yarn test && yarn --version | grep ^4'
}

python_project() {
  printf '%s\n' '[project]' 'name = "app"' 'version = "1"' 'requires-python = ">=3.9"' 'dependencies = ["six"]' "$@" >pyproject.toml
  printf '%s\n' 'import six, unittest' 'class Test(unittest.TestCase):' '  def test(self): assert six.PY3' >test_app.py
}

project_pip() {
  python_project
  rm pyproject.toml
  echo six >requirements.txt
  usual='pip install --ignore-installed -r requirements.txt && python -m unittest test_app'
}

project_uv() {
  python_project
  prepare '"python"' 'uv lock'
  usual='uv sync --locked && uv run python -m unittest test_app'
}

project_poetry() {
  python_project '[tool.poetry]' 'package-mode = false'
  prepare '"poetry", "python"' 'poetry lock'
  usual='poetry install && poetry run python -m unittest test_app'
}

# A mirror whose files are on another host than its index, and a Cargo that has not used it yet.
project_cargo() {
  local crate=$served/files.crates.test/answer/1.0.0/download
  mkdir -p answer-1.0.0/src src "$served/index.crates.test/an/sw" "${crate%/*}" "$work/home/.cargo"
  printf '%s\n' '[package]' 'name = "answer"' 'version = "1.0.0"' >answer-1.0.0/Cargo.toml
  echo 'pub const IT: u8 = 42;' >answer-1.0.0/src/lib.rs
  tar --remove-files -czf "$crate" answer-1.0.0
  echo '{"dl": "https://files.crates.test"}' >"$served/index.crates.test/config.json"
  printf '{"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%s"}\n' \
    "$(sha256sum <"$crate" | cut -c-64)" >"$served/index.crates.test/an/sw/answer"
  printf '%s\n' '[source.crates-io]' 'replace-with = "ours"' '[source.ours]' 'registry = "sparse+https://index.crates.test/"' \
    >"$work/home/.cargo/config.toml"
  printf '%s\n' '[package]' 'name = "app"' 'edition = "2021"' '[dependencies]' 'answer = "1"' >Cargo.toml
  echo '#[test] fn it() { assert_eq!(answer::IT, 42) }' >src/lib.rs
  usual='cargo test'
}

project_go() {
  local module=answer.test/it@v1.0.0 versions=$served/go.test/answer.test/it/@v
  mkdir -p "$module" "$versions"
  echo 'module answer.test/it' | tee "$module/go.mod" >"$versions/v1.0.0.mod"
  printf '%s\n' 'package it' 'const Is = 42' >"$module/it.go"
  echo '{"Version": "v1.0.0"}' >"$versions/v1.0.0.info"
  python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive: [archive.write(it) for it in sys.argv[2:]]' "$versions/v1.0.0.zip" "$module"/*
  rm -r answer.test
  on_host go env -w GOPROXY=https://go.test GOPRIVATE=answer.test GONOPROXY=none
  printf '%s\n' 'module app' 'go 1.22' 'require answer.test/it v1.0.0' >go.mod
  printf '%s\n' 'package app' 'import ("testing"; "answer.test/it")' 'func TestIt(t *testing.T) { if it.Is != 42 { t.Fail() } }' >app_test.go
  usual='go mod tidy && go test ./...'
}

java_project() {
  mkdir -p src/test/java
  echo 'public class AppTest { @org.junit.Test public void it() { System.out.println("tested"); } }' >src/test/java/AppTest.java
}

# The newest that the lab's repository has.
version_of() {
  find "$served/maven.test/maven2/$1" -mindepth 1 -maxdepth 1 -name '[0-9]*[0-9]' -printf '%f\n' | sort -V | tail -n1
}

project_maven() {
  local plugin plugins=
  java_project
  for plugin in maven-{resources,compiler,surefire}-plugin; do
    plugins+="<plugin><artifactId>$plugin</artifactId><version>$(version_of "org/apache/maven/plugins/$plugin")</version></plugin>"
  done
  echo "<project><modelVersion>4.0.0</modelVersion><groupId>app</groupId><artifactId>app</artifactId><version>1</version>
    <properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
    <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>$(version_of junit/junit)</version>
    </dependency></dependencies><build><plugins>$plugins</plugins></build></project>" >pom.xml
  usual='set -o pipefail; mvn --batch-mode --quiet --lax-checksums test | tee /dev/stderr | grep tested'
}

project_maven_mirror() {
  project_maven
  install -D /dev/stdin "$work/home/.m2/settings.xml" <<<'<settings><mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf>
    <url>https://maven.test/maven2</url></mirror></mirrors></settings>'
}

project_gradle() {
  java_project
  echo "rootProject.name = 'app'" >settings.gradle
  printf '%s\n' "plugins { id 'java' }" 'repositories { mavenCentral() }' \
    "dependencies { testImplementation 'junit:junit:$(version_of junit/junit)' }" >build.gradle
  usual='gradle --no-daemon test && grep tested build/test-results/test/*.xml'
}

project_gradle_mirror() {
  project_gradle
  install -D /dev/stdin "$work/home/.gradle/init.gradle" <<<"allprojects { repositories { maven { url = 'https://maven.test/maven2' } } }"
}

project_gradle_wrapper() {
  project_gradle
  prepare '"gradle"' 'gradle --no-daemon wrapper --gradle-distribution-url https://gradle.test/gradle-bin.zip'
  usual=./${usual/gradle/gradlew}
}
