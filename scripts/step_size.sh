#!/bin/sh
# Each estimator over a range of KL limits. Later flags win, so --size smoke makes it short.
exec "${PYTHON:-python}" -m bqpg reproduce step_size --size laptop "$@"
