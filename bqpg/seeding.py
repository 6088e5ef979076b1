"""Random streams, each named by the run's seed, a purpose and any indices.

A stream is a pure function of its name. So seeds share no stream, workers agree without
talking, and a stream that is named by the iteration needs no place in a checkpoint.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """Return a 63-bit Python integer, which gymnasium, NumPy and torch all accept."""
    key = (zlib.crc32(purpose.encode()), *indices)
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0]) >> 1


def numpy_stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, purpose, *indices))


def torch_stream(seed: int, purpose: str, *indices: int) -> torch.Generator:
    """Return a CPU generator: draw on the CPU and then move, so that devices agree."""
    return torch.Generator().manual_seed(derive_seed(seed, purpose, *indices))


@contextmanager
def global_stream(seed: int, purpose: str, *indices: int) -> Iterator[None]:
    """Seed torch's global generator, which layers initialise from, and restore it afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, purpose, *indices))
        yield
