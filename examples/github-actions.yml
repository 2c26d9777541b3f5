# Copy to .github/workflows/sandbox.yml. It fails a pull request whose committed bundles are stale, or
# that widens the sandbox without the label `sandbox-approved`, and puts the changes in a comment.
name: sandbox

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

permissions:
  contents: read
  pull-requests: write

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false

      # Name the repository and the commit of the hole that your team runs.
      - id: hole
        uses: OWNER/hole/.github/actions/check@COMMIT
        with:
          fail-on-widening: ${{ !contains(github.event.pull_request.labels.*.name, 'sandbox-approved') }}

      # A fork's token cannot comment; the job's summary shows the same text.
      - name: Comment
        if: ${{ failure() && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          REPORT: ${{ steps.hole.outputs.markdown }}
        run: gh pr comment "$NUMBER" --body-file "$REPORT"
