#!/bin/sh
# The tuned preset on four tasks. Later flags win, so --size smoke makes it short.
exec "${PYTHON:-python}" -m bqpg reproduce locomotion --size laptop "$@"
