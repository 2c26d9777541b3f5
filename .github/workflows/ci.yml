name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lab:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: rustup update stable
      - name: Let the lab's rootless Podman make user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo modprobe br_netfilter
      - run: sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" bash .ci/run

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: rustup update stable
      - run: sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" lab/test-install --debug

  # The lab has stand-ins for the base images. This builds on the real ones, with the real internet.
  real-images:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - run: rustup update stable
      - run: cargo install --locked --debug --path runner
      - name: Build every built-in agent and stack, and try the filter
        run: |
          mkdir -p "$RUNNER_TEMP/project/.hole"
          cd "$RUNNER_TEMP/project"
          cat >.hole/settings.json <<'JSON'
          {
            "container": {
              "enabledAgents": ["claude", "codex", "gemini", "aider", "hermes", "opencode"],
              "stacks": ["node", "python", "rust", "go", "dotnet", "unison", "mise"],
              "docker": true
            },
            "network": {"allow": ["example.com"]}
          }
          JSON
          hole apply shell --trust-project -- bash -ex <<'SCRIPT'
            for agent in claude codex gemini aider hermes opencode; do "$agent" --version </dev/null; done
            docker version
            curl -fsS -o /dev/null https://example.com
            if curl -fsS -o /dev/null https://example.org; then exit 1; fi
          SCRIPT
          curl -fsS -o /dev/null https://example.org
      - name: Build the guard on the real Rust image, as a hole for macOS does
        run: cargo run --locked --features build-guard -- apply shell "$RUNNER_TEMP/project" --trust-project -- true

  macos:
    runs-on: macos-26
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - run: rustup update stable
      - run: cargo check --locked
      - run: cargo test --locked --package hole-compiler
