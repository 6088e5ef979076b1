#!/bin/sh
# Evolution strategies on Point and Ant, in full. Later flags win, as --only task=Ant.
exec "${PYTHON:-python}" -m bqpg reproduce evolution --size paper "$@"
