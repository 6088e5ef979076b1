name: gp
description: A Bayesian search over the GP's and UAPG's settings
program: run.py
method: bayes
run_cap: 40
metric:
  name: eval_return_mean
  goal: maximize
# wandb reads 1e-5 as text and 1.0e-5 as a number.
parameters:
  env_name:
    value: Hopper-v5
  total_steps:
    value: 300000
  pg_estimator:
    value: BQ
  # Setting this turns off the tuned preset's `--fisher_scale evidence`, so no trial is the default.
  fisher_coefficient:
    distribution: log_uniform_values
    min: 1.0e-5
    max: 1.0e-2
  state_coefficient:
    distribution: log_uniform_values
    min: 1.0e-3
    max: 1.0
  gp_lr:
    distribution: log_uniform_values
    min: 1.0e-4
    max: 1.0e-2
  svd_low_rank:
    distribution: q_log_uniform_values
    min: 8
    max: 64
    q: 4
  UAPG:
    values: [false, true]
  UAPG_epsilon:
    distribution: uniform
    min: 1.0
    max: 4.0
