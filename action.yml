name: securelearn-guard
description: Stop poisoned training data at the pull request. Finds false labels, outliers and backdoors.
branding:
  icon: shield
  color: green

inputs:
  files:
    description: Files, folders or globs to check, one a line. By default, the policy's data sets.
    default: ""
  label:
    description: The label's column or array, in place of the policy's.
    default: ""
  max-fdr:
    description: The largest share of false labels that passes, in place of the policy's.
    default: ""
  config:
    description: The policy file's path in the repository, if it is not .securelearn-guard.yaml.
    default: ""
  report-only:
    description: Report a failed check without failing the job. A check that could not run still fails it.
    default: "false"
  trust-head:
    description: Use the change's own policy and accepted rows without an approval. For a solo maintainer.
    default: "false"
  comment:
    description: Keep one comment on the pull request up to date.
    default: "true"
  artifact:
    description: Upload the reports and sanitized copies.
    default: "true"
  emit:
    description: When to write a sanitized copy, its manifest and an HTML report (always, on-fail or never).
    default: always
  publish-private-rows:
    description: Publish rows and cells of data that is not in git, such as DVC's, to the repository's readers.
    default: "false"
  dvc-extras:
    description: The extras that DVC needs for your remote, such as s3, gs, azure or ssh, with commas between.
    default: ""
  sarif:
    description: Upload the findings to code scanning. The job needs the security-events write permission.
    default: "false"
  name:
    description: Names the artifact, the comment and the SARIF categories. Give each use in a workflow its own.
    default: securelearn-guard
  token:
    description: Fetches the base, reads approvals and writes the comment.
    default: ${{ github.token }}

outputs:
  verdict:
    description: pass, fail or error.
    value: ${{ steps.check.outputs.verdict }}
  estimated-fdr:
    description: The highest estimated FDR among the data sets. Empty if none was checked.
    value: ${{ steps.check.outputs.estimated-fdr }}
  checked:
    description: How many data sets have a result.
    value: ${{ steps.check.outputs.checked }}
  report:
    description: The path of the JSON report.
    value: ${{ steps.check.outputs.report }}
  sarif:
    description: The path of the SARIF report.
    value: ${{ steps.check.outputs.sarif }}
  sanitized:
    description: The paths of the sanitized copies, one a line.
    value: ${{ steps.check.outputs.sanitized }}
  folder:
    description: The folder that holds all of these.
    value: ${{ steps.check.outputs.folder }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.14"
        update-environment: false

    - name: Restore the encoder
      # A fork could have put any archive in its own pull request's cache.
      if: >-
        hashFiles(inputs.config || '.securelearn-guard.yaml')
        && (!github.event.pull_request || github.event.pull_request.head.repo.full_name == github.repository)
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/securelearn-guard-models
        # A key that matches none exactly restores the latest that starts with it.
        key: securelearn-guard-models-${{ hashFiles(inputs.config || '.securelearn-guard.yaml') }}-

    - id: check
      name: Check the data
      shell: bash
      env:
        GUARD_PYTHON: ${{ steps.python.outputs.python-path }}
        GUARD_INPUTS: ${{ toJSON(inputs) }}
        HF_HUB_CACHE: ${{ runner.temp }}/securelearn-guard-models
        HF_HUB_DISABLE_SHARED_BLOBS: "1"
      run: source "$GITHUB_ACTION_PATH/action/start.sh"

    - name: Save the encoder
      if: steps.check.outputs.new-models && github.event_name == 'push'
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/securelearn-guard-models
        key: securelearn-guard-models-${{ hashFiles(inputs.config || '.securelearn-guard.yaml') }}-${{ steps.check.outputs.new-models }}

    - id: upload
      name: Upload the reports
      if: inputs.artifact == 'true' && steps.check.outputs.folder && steps.check.outputs.checked != '0'
      # Full storage must not block an honest change.
      continue-on-error: true
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.check.outputs.folder }}

    - name: Report the failed upload
      if: steps.upload.outcome == 'failure'
      shell: bash
      env:
        GUARD_PYTHON: ${{ steps.python.outputs.python-path }}
        GUARD_INPUTS: ${{ toJSON(inputs) }}
        GUARD_FAILED_UPLOAD: ${{ steps.check.outputs.folder }}
      run: source "$GITHUB_ACTION_PATH/action/start.sh"

    - name: Upload to code scanning
      # A fork's review may not upload, and a merge queue's branch may be gone by now.
      if: >-
        steps.check.outputs.alerts
        && github.event_name != 'pull_request_review' && github.event_name != 'merge_group'
      uses: github/codeql-action/upload-sarif@5595ccaf912efad79be6eef63a5619ff05969be3 # v4.37.6
      with:
        # The file names its own categories. upload-sarif takes no token but the job's own.
        sarif_file: ${{ steps.check.outputs.alerts }}

    - name: Give the verdict
      shell: bash
      env:
        CODE: ${{ steps.check.outputs.exit-code }}
      run: exit "${CODE:-3}"
