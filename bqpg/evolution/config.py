"""Every setting of an evolution-strategies run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from bqpg.errors import require
from bqpg.settings import RunSettings, setting
from bqpg.settings.readers import Reader
from bqpg.settings.task_ids import find_task

TASK = Reader("task and policy")
BY_NAME = TASK.unless("own env", "your own env function makes the task")
CAP = TASK.unless("time limit", "the task has a time limit of its own")
SEARCH = Reader("search")
SIGMA = SEARCH.only_if(lambda c: not c.unit_noise, "--unit_noise fixes the perturbations' length")
NOISE = SEARCH.only_if(lambda c: c.action_noise, "--action_noise is 0")
NOVELTY = SEARCH.only_if(lambda c: c.novelty_weight, "--novelty_weight is 0")
BEHAVIOUR = SEARCH.only_if(
    lambda c: c.wasserstein or c.novelty_weight, "only --wasserstein and --novelty_weight use it"
)
NATURAL = Reader("Wasserstein natural gradient")
METRIC = NATURAL.only_if(lambda c: c.wasserstein, "--wasserstein is off")
FIRST_BASIS = METRIC.only_if(
    lambda c: 1 not in c.basis_schedule, "--basis_schedule starts at iteration 1"
)

DEFAULT_TASK = "bqpg/PointWall-v0"
POINT_TASKS = {"tuned": DEFAULT_TASK, "paper": "bqpg/PaperPointWall-v0"}  # each preset's default
MAX_BASIS = 1000

# What the code of Moskovitz et al. does (tedmoskovitz/WNPG). Its notebook runs the ant, at the
# sizes that are our defaults. Its damping rule, which follows a loss that is only noise, and its
# scaling of the metric are left out. Both only change the damping's relative size, which stays too
# small to turn the direction.
PAPER = {
    "init": "positive",
    "unit_noise": True,
    "paired_noise": False,
    "fixed_reset": True,
    "novelty_rule": "paper",
    "correction": -1.3,
    "adaptive_damping": False,
}
# On the point. That code's comments give the pairs and the embedding's size, and the demonstration
# that it is built on (behaviorguidedRL/BGRL) gives all three. That demonstration's novelty has
# 1,000 features and 5 reference policies, where we keep the notebook's 400 and 2.
PAPER_POINT = {"num_pairs": 50, "embedding": "final_state", "lr": 0.1}
# The best form on both point tasks in results/evolution_default. It is no clear gain on Hopper.
TUNED_POINT = {"embedding": "final_state", "lr": 0.1, "novelty_rule": "paper"}

Embedding = Literal["reward_to_go", "final_state", "states"]


@dataclass(frozen=True, init=False)
class ESConfig(RunSettings):
    """Train a policy by evolution strategies, for 200 iterations by default.

    Keywords are the command line's flags. After an episode ends early, its `reward_to_go` is padded
    with zeros, and its `states` with the last one.
    """

    method = "es"

    preset: Literal["tuned", "paper"] = setting(
        "tuned", "our form, or the authors' task and behaviour", TASK
    )
    env_name: str = setting(DEFAULT_TASK, "a gymnasium id with continuous actions", TASK)
    env_kwargs: dict[str, Any] = setting({}, "keywords for the task, as '{g: 9.8}'", BY_NAME)
    episode_cap: int = setting(1000, "time limit for a task that has none", CAP, ge=1, le=10**6)
    policy: Literal["toeplitz", "mlp"] = setting("toeplitz", "the kind of layer", TASK)
    hidden_sizes: tuple[int, ...] = setting(
        (64, 64), "hidden layers' widths; 16 16 on the point tasks", TASK, ge=1, le=4096
    )
    init: Literal["normal", "positive"] = setting(
        "normal", "first weights: centred on zero, or all above it", TASK
    )
    action_noise: float = setting(0.1, "its std, where the bounds are ±1", TASK, ge=0, le=100)

    num_pairs: int = setting(251, "mirrored pairs of episodes", SEARCH, ge=1, le=100_000)
    sigma: float = setting(0.12, "std of each parameter's perturbation", SIGMA, ge=1e-8, le=100)
    unit_noise: bool = setting(False, "give each perturbation length 1, whatever --sigma", SEARCH)
    paired_noise: bool = setting(
        True, "a pair shares its action noise, and the unperturbed policy has none", NOISE
    )
    fixed_reset: bool = setting(False, "start every training episode from one state", SEARCH)
    lr: float = setting(0.02, "Adam's learning rate; 0.1 on the point tasks", SEARCH, gt=0, le=100)
    clip: bool = setting(False, "clip the direction to norm 1, instead of rescaling it", SEARCH)
    novelty_weight: float = setting(
        0.0, "novelty's share of the fitness; 0.5 is behaviour-guided ES", SEARCH, ge=0, le=1
    )
    novelty_rule: Literal["dual", "paper"] = setting(
        "dual", "the transport dual, or the authors' count of visits, as on the points", NOVELTY
    )
    embedding: Embedding = setting(
        "reward_to_go", "what stands for behaviour; final_state on the point tasks", BEHAVIOUR
    )

    wasserstein: bool = setting(True, "precondition the gradient; False for plain ES", NATURAL)
    correction: float = setting(
        -1.0, "1 is the natural gradient; -1 is the reference code's sign", METRIC, ge=-100, le=100
    )
    num_basis: int = setting(5, "basis functions", FIRST_BASIS, ge=1, le=MAX_BASIS)
    basis_schedule: dict[int, int] = setting(
        {}, "basis functions from given iterations on, as '{50: 10, 100: 20}'", METRIC
    )
    log_bandwidth: float = setting(0.0, "log10 of the kernel's relative width", METRIC, ge=-9, le=9)
    damping: float = setting(1e-5, "the first damping", METRIC, ge=1e-10, le=1e5)
    adaptive_damping: bool = setting(True, "adjust it by the gain ratio", METRIC)
    diagonal_damping: bool = setting(True, "scale it for each parameter", METRIC)

    @classmethod
    def preset_values(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the preset's values, with those for the point tasks on top."""
        preset = given.get("preset", "tuned")
        task = given.get("env_name", POINT_TASKS[preset])
        values = {"env_name": POINT_TASKS[preset], "iterations": 200}
        everywhere, point = (PAPER, PAPER_POINT) if preset == "paper" else ({}, TUNED_POINT)
        if find_task(task, POINT_TASKS.values()):
            return values | everywhere | point | {"hidden_sizes": (16, 16)}
        return values | everywhere

    def check(self) -> None:
        """Refuse a basis that is larger than the population."""
        super().check()
        require(
            all(first >= 1 and 1 <= n <= MAX_BASIS for first, n in self.basis_schedule.items()),
            f"--basis_schedule must map iterations from 1 to sizes from 1 to {MAX_BASIS:,}; "
            f"got {self.basis_schedule}.",
        )
        sizes = {"num_basis": [self.num_basis], "basis_schedule": [*self.basis_schedule.values()]}
        for flag, values in sizes.items():
            require(
                not self.wasserstein or all(n <= 2 * self.num_pairs for n in values),
                f"--{flag} must be at most the {2 * self.num_pairs} episodes of "
                f"--num_pairs {self.num_pairs}; got {getattr(self, flag)}.",
            )

    def basis_size(self, iteration: int) -> int:
        """Return the number of basis functions at this iteration."""
        begun = [first for first in self.basis_schedule if first <= iteration]
        return self.basis_schedule[max(begun)] if begun else self.num_basis
