"""Earlier batches, as the present policy sees them. The critic and the prior learn from these."""

from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

import torch
from torch import Tensor

from bqpg.core.batch import Batch, conversion
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.policies.policy import Policy

Entry = dict[str, Tensor]  # a batch's fields, and whatever else is kept with them

# A young policy changes fast, so a history spans at most this share of the run so far.
HISTORY_SHARE = 1 / 8


class Past(NamedTuple):
    """Several entries as one batch of n samples."""

    batch: Batch
    outputs: Tensor  # (n, m) the present policy's z
    importance: Tensor  # (n,) a power of min(1, π/π_old)

    @property
    def traces(self) -> Tensor:
        """(n,) factors on GAE's λ. As in Retrace, each is the importance of the next action."""
        return self.importance.roll(-1)


def entry_of(batch: Batch, policy: LinearisedPolicy) -> Entry:
    """Return what is kept of a batch. `policy` is the one that collected it."""
    entry = {name: part for name, part in vars(batch).items() if part is not None}
    return entry | {"log_probs": policy.family.log_probs(policy.outputs, batch.actions).sum(1)}


def appended(history: Sequence[Entry], entry: Entry, most: int) -> list[Entry]:
    """Return the newest `most` entries, less any of another layout.

    Those come from a warm start, or from a first batch, which has no standardisation to record.
    """
    alike = [old for old in history if old.keys() == entry.keys()]
    return [*alike, entry][-most:] if most else []


def span(batches: int, size: int, capacity: int, least: int) -> int:
    """Return how many of the `batches` so far, of `size` samples each, are worth keeping."""
    return max(least, min(int(HISTORY_SHARE * batches), capacity // size))


def drawn(history: Sequence[Entry], count: int, generator: torch.Generator) -> list[Entry]:
    """Return `count` different entries at random, or all of them if there are no more."""
    if not 0 < count < len(history):
        return list(history[:count])
    return [history[i] for i in torch.randperm(len(history), generator=generator)[:count].tolist()]


def restandardised(entry: Entry, like: Entry) -> Entry:
    """Return the entry with its observations in another's standardisation, if both record one.

    The running statistics move, so one state would otherwise look different in each batch.
    """
    if "standardisation" not in entry:
        return entry
    ratio, shift = conversion(entry["standardisation"], like["standardisation"])
    names = "observations", "final_observations"
    moved = {k: torch.addcmul(shift.to(entry[k]), entry[k], ratio.to(entry[k])) for k in names}
    return entry | moved | {"standardisation": like["standardisation"]}


def joined(entries: Sequence[Entry], name: str, device: torch.device) -> Tensor:
    """Return one field of the entries, end to end."""
    return torch.cat([entry[name].to(device) for entry in entries])


@torch.no_grad()
def recalled(
    entries: Sequence[Entry], newest: Entry, policy: Policy, power: float, device: torch.device
) -> Past:
    """Join the entries, standardised as `newest` is, and weight them by min(1, π/π_old)^power."""
    entries = [restandardised(entry, newest) for entry in entries]
    names = {field.name for field in fields(Batch)} & entries[0].keys() - {"standardisation"}
    batch = Batch(**{name: joined(entries, name, device) for name in names})
    z = policy(*policy.inputs(batch))
    log_probs = policy.family.log_probs(z, batch.actions).sum(1)
    log_ratios = log_probs - joined(entries, "log_probs", device)
    return Past(batch, z, torch.exp(power * log_ratios.clamp_max(0)))
