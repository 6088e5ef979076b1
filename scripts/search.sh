#!/bin/sh
# The search behind the tuned Monte Carlo. Later flags win, so --size smoke makes it short.
exec "${PYTHON:-python}" -m bqpg reproduce search --size laptop "$@"
