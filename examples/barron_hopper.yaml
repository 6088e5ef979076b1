# Barron's (2019) Natural Adam with shrinkage, with the task and settings of his experiments.
#     pip install pybullet-envs-gymnasium
#     python run.py --config examples/barron_hopper.yaml
# He also ran Walker2D and HalfCheetah, batches of 2,000 and 5,000, betas of 0.9, and
#     --pg_algorithm NPG --npg_step normalised --lr 0.01
# His critic is wider than ours and also sees the time, and his TRPO takes a step's first length
# from the gradient where ours takes it from the gradient's average. With no shrinkage his code
# damps twice, which is --shrinkage none --damping 0.0002.
preset: paper  # the one that never changes; what matters is set below
env_name: pybullet_envs_gymnasium:HopperBulletEnv-v0
pg_algorithm: TRPO
pg_estimator: MC
total_steps: 1000000
batch_size: 1000
num_envs: 1
whole_episodes: true
hidden_sizes: [64]
normalise_observations: false

critic: mlp
critic_lr: 0.001
critic_epochs: 2
critic_minibatch: 64
gamma: 0.995
advantage_flag: true
tau: 0.97

optimizer: natural_adam
betas: [0.1, 0.1]
lag: search
shrinkage: barron
preconditioned: true
cg_warm_start: true
cg_iterations: 10
damping: 0.0001

max_kl: 0.01
backtracks: 100
backtrack_ratio: 0.9
gain_test: false
