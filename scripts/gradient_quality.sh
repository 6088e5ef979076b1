#!/bin/sh
# The paper's gradient quality, in full. Later flags win, so --size smoke makes it short.
exec "${PYTHON:-python}" -m bqpg reproduce gradient_quality --size paper "$@"
