name: search
description: the search behind the tuned preset's Monte Carlo; --set pg_estimator=BQ gives BQ the same
program: run.py
method: random
run_cap: 102
metric:
  name: eval_return_mean
  goal: maximize
parameters:
  pg_estimator:
    value: MC
  total_steps:
    value: 300000
  eval_episodes:
    value: 3
  anchor_policy:  # this and the next joined the preset after the search
    value: false
  max_input_gain:
    value: null
  env_name:
    values: [HalfCheetah-v5, Hopper-v5, Walker2d-v5]
  seed:
    min: 0
    max: 49
  batch_size:
    distribution: q_log_uniform_values
    min: 2048
    max: 8192
    q: 256
  batch_growth:
    distribution: log_uniform_values
    min: 1.5
    max: 8.0
  step_kl:
    distribution: log_uniform_values
    min: 0.012
    max: 0.12
  tau:
    min: 0.8
    max: 0.98
  damping:
    distribution: log_uniform_values
    min: 0.04
    max: 0.5
  log_std_rate:
    distribution: log_uniform_values
    min: 0.04
    max: 0.4
  critic_lr:
    distribution: log_uniform_values
    min: 0.001
    max: 0.007
