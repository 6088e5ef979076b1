import os

import pytest

# Tests run in parallel, and their matrices are small.
os.environ["OMP_NUM_THREADS"] = "1"
# No test may reach the wandb service, whatever account the machine has.
for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}


@pytest.fixture(autouse=True)
def own_seed():
    """No test's draws from the global generators depend on the tests that ran before it."""
    from bqpg.core.seeding import global_stream  # torch must load after OMP_NUM_THREADS is set

    with global_stream(0, "test"):
        yield


@pytest.fixture
def no_images(monkeypatch):
    monkeypatch.setattr("bqpg.analysis.figures.save", lambda figure, path: None)
