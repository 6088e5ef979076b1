#!/bin/sh
# The rates of VanillaPG and NPG. Later flags win, so --size smoke makes it short.
exec "${PYTHON:-python}" -m bqpg reproduce rates --size laptop "$@"
