name: setup-python
description: Gives the Python that runs the tests. Like a build that was moved, it needs LD_LIBRARY_PATH.
inputs:
  python-version:
    description: Ignored.
  update-environment:
    description: Ignored.
outputs:
  python-path:
    description: The interpreter.
    value: ${{ steps.find.outputs.path }}
runs:
  using: composite
  steps:
    - id: find
      shell: bash
      run: |
        home="$RUNNER_TEMP/python"
        mkdir -p "$home/bin"
        cat > "$home/bin/python" << END
        #!/bin/sh
        case ":\$LD_LIBRARY_PATH:" in *":$home/lib:"*) exec "$TEST_PYTHON" "\$@" ;; esac
        echo "error while loading shared libraries: libpython3.so" >&2
        exit 127
        END
        chmod +x "$home/bin/python"
        echo "path=$home/bin/python" >> "$GITHUB_OUTPUT"
