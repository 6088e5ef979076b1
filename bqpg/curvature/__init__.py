"""Products with score, Jacobian and Fisher matrices, and conjugate gradients."""
