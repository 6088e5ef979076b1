"""What every method shares: the run folder, checkpoints, tracking and evaluation."""
