#!/bin/sh
# The Fisher-adaptive optimisers and recurrent policies, as in results/. Later flags win.
exec "${PYTHON:-python}" -m bqpg reproduce optimisers --size laptop "$@"
