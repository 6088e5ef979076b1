name: uapg
description: Bayesian quadrature with and without uncertainty-aware steps, under each update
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
  pg_estimator:
    value: BQ
  seed:
    values: [0, 1, 2]
  pg_algorithm:
    values: [VanillaPG, NPG, TRPO]
  UAPG:
    values: [false, true]
