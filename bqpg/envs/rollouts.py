"""Collecting batches on every core."""

import copy
import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from bqpg.core.batch import Batch
from bqpg.core.seeding import global_stream
from bqpg.envs.collector import Collector, Plan
from bqpg.envs.engine import Engine
from bqpg.envs.normaliser import Normaliser
from bqpg.envs.rehearsal import too_large
from bqpg.envs.workers import WorkerPool, shares
from bqpg.errors import RunFailed
from bqpg.policies.policy import Policy

log = logging.getLogger("bqpg")


class Rollouts:
    """Workers that each run their environments for a whole batch, with no message for each step.

    `engine(count)` makes an engine of that many environments. The policy must be on the CPU.
    """

    def __init__(
        self,
        engine: Callable[[int], Engine],
        policy: Policy,
        normaliser: Normaliser,
        plan: Plan,
        workers: int,
    ) -> None:
        self.normaliser, self.plan, self.iteration = normaliser, plan, 0
        self.metrics: dict[str, float | None] = {}  # about the latest batch
        self.masked = False  # whether an action has ever been ruled out
        rows = shares(plan.num_envs, workers)

        def build(worker: int) -> Collector:
            ours = rows[worker]
            with global_stream(plan.seed, "worker", ours.start, 0):
                return Collector(engine(len(ours)), copy.deepcopy(policy), plan, ours)

        self.pool = WorkerPool(build, workers, plan.task)

    def collect(
        self, theta: torch.Tensor, iteration: int, update_statistics: bool = True, size: int = 0
    ) -> tuple[Batch, list[float]]:
        """Return a batch on θ's device, and the returns of the episodes that ended in it.

        A `size` takes the place of the plan's.
        """
        size = size or self.plan.batch_size
        parts = self.pool.call("collect", theta.cpu().numpy(), self.normaliser, iteration, size)
        if sum(len(part["steps"]) for part in parts) > self.plan.limit:
            raise RunFailed(f"the episodes have grown long. {too_large(self.plan.limit)}")
        self.iteration = iteration
        moments = [each for part in parts for each in part.pop("moments")]
        affine = self.normaliser.affine() if self.plan.records_standardisation else None
        for each in moments if update_statistics else []:
            self.normaliser.update(each)
        fields = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self.masked = self.masked or not np.all(fields.get("masks", True))
        self._measure(fields, fields.pop("infos", None))
        returns = fields.pop("returns").tolist()
        fields |= {} if affine is None else {"standardisation": affine}
        tensors = {name: torch.from_numpy(array).to(theta.device) for name, array in fields.items()}
        return Batch(**tensors), returns

    def state_dict(self) -> dict[str, Any]:
        """Return every environment's state. The normaliser is saved apart."""
        states = [state for part in self.pool.call("get_state") for state in part]
        masked = {"masked": True} if self.masked else {}
        return {"environments": states, "iteration": self.iteration} | masked

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Put the environments back, however many workers now share them."""
        self.iteration, self.masked = state["iteration"], state.get("masked", False)
        if self.iteration and not all(state["environments"]):
            log.warning("the checkpoint lacks the environments, so they begin fresh episodes.")
        self.pool.call("set_state", state["environments"], self.iteration)

    def close(self) -> None:
        """End the workers."""
        self.pool.close()

    def _measure(self, fields: Mapping[str, np.ndarray], infos: Any) -> None:
        first_batch = not self.metrics
        lengths = fields["steps"][fields["terminated"] | fields["timed_out"]] + 1
        self.metrics = {"episode_length_mean": _mean(lengths)}
        for index, key in enumerate(self.plan.info_keys):
            given = infos[~np.isnan(infos[:, index]), index]
            self.metrics[f"info_{key}"] = _mean(given)
            if first_batch and not len(given):
                names = sorted({name for part in self.pool.call("info_names") for name in part})
                log.warning(
                    "--log_info %s: no step of this batch had that key. The latest infos have: %s.",
                    key,
                    ", ".join(names) or "nothing",
                )


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
