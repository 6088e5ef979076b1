#!/bin/sh
# NPG and PPO with and without --level_critic. Later flags win, as --only task=Reacher-v5.
exec "${PYTHON:-python}" -m bqpg reproduce critic_level --size paper "$@"
