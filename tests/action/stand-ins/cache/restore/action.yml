name: restore
description: Copies back the folder that the tests keep as the cache, if there is one.
inputs:
  path:
    description: Where it goes.
  key:
    description: Not looked at.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FOLDER: ${{ inputs.path }}
      run: if [ -d "$TEST_CACHE" ]; then cp -r "$TEST_CACHE" "$FOLDER"; fi
