import os

# Tests run in parallel, and their matrices are small.
os.environ["OMP_NUM_THREADS"] = "1"
# No test may reach the wandb service, whatever account the machine has.
for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
