#!/usr/bin/env bash
# The action's step: annotations, a summary and a SARIF file. It exits as `hole check` does.
set -euo pipefail

flags=()
[[ -z $POLICY ]] || flags+=("--policy=$POLICY")
[[ -z $BASE ]] || flags+=("--base=$BASE")
[[ -z $BASE || $FAIL_ON_WIDENING == false ]] || flags+=(--fail-on-widening)
out=$(mktemp -d "$RUNNER_TEMP/hole.XXXXXX")
check() { hole check "${flags[@]}" --format "$1" -- "$PROJECT" >"$out/$2" 2>"$out/messages"; }

check markdown report.md || true
check sarif findings.sarif || true
status=0
check github annotations || status=$?

# The messages quote the project's files, which must not pass for commands to the runner.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
cat "$out/messages"
echo "::$token::"
cat "$out/annotations"
cat "$out/report.md" >>"$GITHUB_STEP_SUMMARY"
printf '%s\n' "markdown=$out/report.md" "sarif=$out/findings.sarif" >>"$GITHUB_OUTPUT"
exit "$status"
