"""Oracle-approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010)."""

from torch import Tensor


def shrinkage(eigenvalues: Tensor, size: int, samples: int) -> tuple[float, float]:
    """Return ρ and d, such that (1 − ρ)C + ρdI improves on a p × p average C of n samples.

        ρ = min(1, ((1 − 2/p)·b + a²) / ((n + 1 − 2/p)·(b − a²/p))),  d = a/p

    with a = Σλ and b = Σλ². Eigenvalues that are not given count as zero.
    """
    a, b = float(eigenvalues.sum()), float(eigenvalues.square().sum())
    numerator = (1 - 2 / size) * b + a * a
    denominator = (samples + 1 - 2 / size) * (b - a * a / size)
    isotropic = denominator <= 0 or size == 1
    return 1.0 if isotropic else min(numerator / denominator, 1.0), a / size
