#!/bin/sh
# Consensus against central and independent TRPO, in full. Later flags win, as --size smoke.
exec "${PYTHON:-python}" -m bqpg reproduce multiagent --size paper "$@"
