#!/bin/sh
# The search behind the tuned preset. Later flags win, so --size smoke makes it short.
exec "${PYTHON:-python}" -m bqpg reproduce rates --size laptop "$@"
