"""Backtracking line search. It only measures trial steps, so a failure leaves nothing to undo."""

import math
from collections.abc import Callable
from dataclasses import dataclass

# fraction of the full step -> (the objective's gain, the measured KL)
Measure = Callable[[float], tuple[float, float]]


@dataclass(frozen=True)
class LineSearch:
    """Tries the fractions 1, ratio, ratio², … and takes the first that passes.

    A trial must be finite, gain more than `accept_ratio` of its linear prediction unless that is
    None, and have a KL of at most `max_kl`.
    """

    trials: int = 10
    ratio: float = 0.5
    accept_ratio: float | None = 0.1
    max_kl: float = math.inf

    def fraction(self, measure: Measure, expected_gain: float) -> float | None:
        """Return the accepted fraction, or None. `expected_gain` is the full step's prediction."""
        for trial in range(self.trials):
            fraction = self.ratio**trial
            gain, kl = measure(fraction)
            finite = math.isfinite(gain) and math.isfinite(kl)
            if finite and kl <= self.max_kl and self._gains(gain, fraction * expected_gain):
                return fraction
        return None

    def _gains(self, gain: float, predicted: float) -> bool:
        return self.accept_ratio is None or gain > max(0.0, self.accept_ratio * predicted)
