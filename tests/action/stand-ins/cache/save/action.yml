name: save
description: Copies the folder to where the tests keep the cache.
inputs:
  path:
    description: The folder.
  key:
    description: Not looked at.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FOLDER: ${{ inputs.path }}
      run: cp -rT "$FOLDER" "$TEST_CACHE"
