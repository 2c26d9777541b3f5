name: hole check
description: Checks a project's sandbox against its committed bundles, its base branch and a policy.

inputs:
  path:
    description: The project's folder.
    default: .
  policy:
    description: A policy file. Keep it where a pull request cannot edit it.
    default: ""
  base:
    description: The commit to compare with, which must have been fetched. Empty for none.
    default: ${{ github.event.pull_request.base.sha }}
  fail-on-widening:
    description: Whether a sandbox that is wider than the base fails the check.
    default: "true"

outputs:
  markdown:
    description: The path of the report, for a comment.
    value: ${{ steps.check.outputs.markdown }}
  sarif:
    description: The path of the findings, for code scanning.
    value: ${{ steps.check.outputs.sarif }}

runs:
  using: composite
  steps:
    - name: Install the hole of this action's commit, unless one is on the PATH
      shell: bash
      # In the checkout, cargo would obey the project's own configuration.
      working-directory: ${{ runner.temp }}
      run: command -v hole || cargo install --locked --path "$GITHUB_ACTION_PATH/../../../runner"

    - name: Check
      id: check
      shell: bash
      env:
        PROJECT: ${{ inputs.path }}
        POLICY: ${{ inputs.policy }}
        BASE: ${{ inputs.base }}
        FAIL_ON_WIDENING: ${{ inputs.fail-on-widening }}
      run: bash "$GITHUB_ACTION_PATH/check.sh"
