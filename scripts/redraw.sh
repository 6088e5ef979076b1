#!/bin/sh
# Redraw every figure and table in results/ from the data beside it.
cd "$(dirname "$0")/.." && exec "${PYTHON:-python}" -m bqpg reproduce all --redraw "$@"
