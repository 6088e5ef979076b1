#!/bin/sh
# The paper's learning curves, in full. Later flags win, so --size smoke makes it short.
exec "${PYTHON:-python}" -m bqpg reproduce learning_curves --size paper "$@"
