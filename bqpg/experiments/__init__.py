"""Many runs at once: sweeps, the studies behind results/, and their statistics and figures."""
