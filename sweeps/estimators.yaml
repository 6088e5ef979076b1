name: estimators
description: Monte Carlo against Bayesian quadrature, under each update
program: run.py
method: grid
metric:
  name: eval_return_mean
  goal: maximize
parameters:
  env_name:
    value: Hopper-v5
  total_steps:
    value: 300000
  seed:
    values: [0, 1, 2]
  pg_algorithm:
    values: [VanillaPG, NPG, TRPO]
  pg_estimator:
    values: [MC, BQ]
  # UAPG needs BQ, and a wandb grid cannot leave a cell out, so uapg.yaml has the third estimator.
  UAPG:
    value: false
