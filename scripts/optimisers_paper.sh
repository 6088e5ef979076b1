#!/bin/sh
# The Fisher-adaptive optimisers at their author's size. Later flags win, as --only stage=memory.
exec "${PYTHON:-python}" -m bqpg reproduce optimisers_paper --size laptop "$@"
