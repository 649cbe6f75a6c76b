#!/usr/bin/env bash
# Start main.py with setup-python's interpreter. On Linux that needs to be told where its own libpython is,
# unless it lies where it was built, as it does on GitHub's runners outside a container.
export LD_LIBRARY_PATH="${GUARD_PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$GUARD_PYTHON" -I -S -X utf8 "$GITHUB_ACTION_PATH/action/main.py"
