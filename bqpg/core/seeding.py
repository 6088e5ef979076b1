"""Random streams, each named by the run's seed, a purpose and any indices.

A stream is a pure function of its name. So seeds share no stream, workers agree without
talking, and a stream that is named by the iteration needs no place in a checkpoint.
"""

import random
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
    """Return the NumPy generator that has this name."""
    return np.random.default_rng(derive_seed(seed, purpose, *indices))


def torch_stream(seed: int, purpose: str, *indices: int) -> torch.Generator:
    """Return a CPU generator: draw on the CPU and then move, so that devices agree."""
    return torch.Generator().manual_seed(derive_seed(seed, purpose, *indices))


@contextmanager
def global_stream(seed: int, purpose: str, *indices: int) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, and restore them afterwards.

    Layers initialise from torch's, and users' environments and estimators may draw from any.
    The GPUs' generators are among them once this process uses CUDA.
    """
    derived, before = (
        derive_seed(seed, purpose, *indices),
        (np.random.get_state(), random.getstate()),
    )
    gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    with torch.random.fork_rng(devices=range(len(gpus))):
        for generator in (torch.default_generator, *gpus):
            generator.manual_seed(derived)
        np.random.seed(derived % 2**32)
        random.seed(derived)
        try:
            yield
        finally:
            np.random.set_state(before[0])
            random.setstate(before[1])
