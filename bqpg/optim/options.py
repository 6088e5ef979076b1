"""The settings of a Fisher-adaptive direction."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from bqpg.errors import require

Variant = Literal["plain", "adagrad", "adam", "amsgrad"]


@dataclass(frozen=True)
class Options:
    """The defaults are Barron's (2019)."""

    betas: tuple[float, float] = (0.9, 0.99)  # memory of the gradient and of the curvature
    lag: Literal["linear", "search"] = "search"
    damping: float = 1e-4
    cg_iterations: int = 10
    cg_tolerance: float = 1e-6  # on ‖ĝ − Ax‖/‖ĝ‖
    preconditioned: bool = True
    cg_warm_start: bool = True
    shrinkage: Literal["none", "lanczos", "cg", "barron"] = "none"
    lanczos_iterations: int = 20
    shrinkage_period: int = 10  # steps between Lanczos runs
    batch_size: int = 200  # samples behind the curvature, which shrinkage needs
    warm_up: bool = False  # divide A by 1 − β₂ᵗ, which shortens the early steps

    def __post_init__(self) -> None:
        require_betas(self.betas)
        require_choice("lag", self.lag, "linear", "search")
        require_choice("shrinkage", self.shrinkage, "none", "lanczos", "cg", "barron")
        for name in ("damping", "cg_tolerance"):
            require_size(name, getattr(self, name))
        for name in ("cg_iterations", "lanczos_iterations", "shrinkage_period", "batch_size"):
            count = getattr(self, name)
            valid = isinstance(count, int) and count > 0
            require(valid, f"{name} must be a whole number above 0; got {count!r}.")


def require_size(name: str, value: Any) -> None:
    valid = isinstance(value, int | float) and 0 <= value < math.inf
    require(valid, f"{name} must be a finite number, 0 or more; got {value!r}.")


def require_betas(betas: Any) -> None:
    pair = isinstance(betas, tuple | list) and len(betas) == 2
    valid = pair and all(isinstance(beta, int | float) and 0 <= beta < 1 for beta in betas)
    require(valid, f"betas must be two numbers, each at least 0 and under 1; got {betas!r}.")


def require_choice(name: str, value: Any, *choices: str) -> None:
    require(value in choices, f"{name} must be one of {', '.join(choices)}; got {value!r}.")
