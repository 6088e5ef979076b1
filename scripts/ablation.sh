#!/bin/sh
# Each part of the default taken out in turn. Later flags win, so --size smoke makes it short.
exec "${PYTHON:-python}" -m bqpg reproduce ablation --size laptop "$@"
