#!/bin/sh
# The coverage of the default posterior. Later flags win, so --size smoke makes it short.
exec "${PYTHON:-python}" -m bqpg reproduce calibration --size laptop "$@"
