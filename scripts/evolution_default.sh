#!/bin/sh
# The candidate defaults of evolution strategies. Later flags win, as --only task=Hopper.
exec "${PYTHON:-python}" -m bqpg reproduce evolution_default --size paper "$@"
