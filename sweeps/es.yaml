name: es
description: A random search over the step and the noise of evolution strategies
program: run.py
command: ["${env}", "${interpreter}", "${program}", es, "${args}"]
method: random
run_cap: 12
metric:
  name: eval_return_mean
  goal: maximize
parameters:
  lr:
    distribution: log_uniform_values
    min: 0.005
    max: 0.2
  sigma:
    distribution: log_uniform_values
    min: 0.02
    max: 0.3
