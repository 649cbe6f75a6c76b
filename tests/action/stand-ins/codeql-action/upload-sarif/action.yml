name: upload-sarif
description: Copies the report to where the tests can see it.
inputs:
  sarif_file:
    description: The report.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FILE: ${{ inputs.sarif_file }}
      run: cp "$FILE" "$TEST_UPLOADS/alerts.sarif"
