name: multiagent
description: The three ways in which a team can learn, on cooperative navigation
program: run.py
command: ["${env}", "${interpreter}", "${program}", multiagent, "${args}"]
method: grid
metric:
  name: eval_return_mean
  goal: maximize
parameters:
  iterations:
    value: 100
  seed:
    values: [0, 1, 2]
  mode:
    values: [consensus, central, independent]
