"""The synchronised optimisers: alone, and as two real processes over gloo on the loopback."""

import copy
import multiprocessing
import os
import re
import socket
import sys
import time

import pytest
import torch
from torch import distributed, nn

from bqpg.errors import BadInput, RunFailed
from bqpg.optim.synchronised import SynchronisedAdam, SynchronisedRMSProp
from support.runs import ROOT, python

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
PATIENCE = 60  # seconds after which a process counts as hung
BOTH = [SynchronisedAdam, SynchronisedRMSProp]


def problem(seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1)).double()
    data = torch.randn(16, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(9))
    return model, data


def fit(model, optimiser, data, steps=20, reduction="mean"):
    for _ in range(steps):
        optimiser.zero_grad()
        nn.functional.mse_loss(model(data[:, :3]), data[:, 3:], reduction=reduction).backward()
        optimiser.step()
    return nn.utils.parameters_to_vector(model.parameters()).tolist()


def as_two_processes(job, folder):
    """Return `job(rank)`, or the message of its RunFailed, from each process that answered."""
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    SynchronisedAdam([torch.zeros(1)])  # torch's slow first import happens once, before the fork

    def serve(rank):
        os.environ.update(LOOPBACK)
        torch.set_num_threads(1)
        store = distributed.FileStore(str(folder / "store"), 2)
        distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
        try:
            answers.put((rank, job(rank)))
        except RunFailed as error:
            answers.put((rank, str(error)))

    processes = [context.Process(target=serve, args=(rank,)) for rank in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(PATIENCE)
        process.kill()
    results = {}
    while not answers.empty():
        results.update([answers.get()])
    return results


@pytest.mark.parametrize(
    ("ours", "options", "theirs", "their_options"),
    [
        (SynchronisedAdam, {}, torch.optim.Adam, {}),
        (SynchronisedAdam, {"betas": (0.5, 0.8)}, torch.optim.Adam, {"betas": (0.5, 0.8)}),
        (SynchronisedRMSProp, {}, torch.optim.RMSprop, {"alpha": 0.9}),
        (
            SynchronisedRMSProp,
            {"decay": 0.7, "momentum": 0.6, "centred": True},
            torch.optim.RMSprop,
            {"alpha": 0.7, "momentum": 0.6, "centered": True},
        ),
    ],
)
def test_alone_and_without_epsilon_they_match_torch(ours, options, theirs, their_options):
    (first, data), (second, _) = problem(), problem()
    found = fit(first, ours(first.parameters(), 0.01, eps=0, **options), data)
    wanted = fit(second, theirs(second.parameters(), 0.01, eps=0, **their_options), data)
    assert found == pytest.approx(wanted, abs=1e-12)


@pytest.mark.parametrize(
    ("kind", "move"),
    [
        (SynchronisedAdam, 0.001**0.5 / 0.1 * 0.2 / (0.004**0.5 + 0.5)),
        (SynchronisedRMSProp, 2 / (0.4 + 0.5) ** 0.5),
    ],
)
def test_the_first_step_places_epsilon_and_the_clip_as_documented(kind, move):
    tensor = torch.zeros(2, dtype=torch.float64)
    tensor.grad = torch.tensor([2.0, -50.0], dtype=torch.float64)
    kind([tensor], lr=1, eps=0.5, clip=2).step()
    assert tensor.tolist() == pytest.approx([-move, move])


def test_a_centred_variance_that_rounds_below_zero_stays_finite():
    tensor = torch.zeros(1000)
    optimiser = SynchronisedRMSProp([tensor], centred=True)
    tensor.grad = torch.linspace(1, 100, 1000)
    for _ in range(300):
        optimiser.step()
    assert tensor.isfinite().all()


@pytest.mark.parametrize("kind", BOTH)
def test_a_saved_state_goes_on_exactly(kind):
    model, data = problem()
    optimiser = kind(model.parameters(), 0.01)
    fit(model, optimiser, data, steps=3)
    twin = copy.deepcopy(model)
    resumed = kind(twin.parameters())
    resumed.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    assert fit(twin, resumed, data) == fit(model, optimiser, data)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (SynchronisedAdam, "lr", -1),
        (SynchronisedAdam, "eps", float("nan")),
        (SynchronisedAdam, "betas", (0.9, 1)),
        (SynchronisedAdam, "clip", 0),
        (SynchronisedRMSProp, "decay", 1),
        (SynchronisedRMSProp, "momentum", -0.1),
        (SynchronisedRMSProp, "check_every", 0),
        (SynchronisedRMSProp, "timeout", 0),
    ],
)
def test_bad_options_are_refused_by_name(kind, name, value):
    with pytest.raises(BadInput, match=name):
        kind([torch.zeros(1)], **{name: value})


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_equal_shards_match_one_process_on_the_whole_batch(tmp_path, kind, reduction):
    def train(seed, rows):  # a large ε makes the step depend on the gradient's scale
        model, data = problem(seed)
        options = {"eps": 0.1, "average": reduction == "mean", "check_every": 5}
        return fit(model, kind(model.parameters(), 0.01, **options), data[rows], 20, reduction)

    results = as_two_processes(lambda rank: train(rank, slice(rank, None, 2)), tmp_path)
    assert results[0] == results[1]
    assert results[0] == pytest.approx(train(0, slice(None)), abs=1e-12)


def test_gradients_are_clipped_before_the_sum_and_missing_ones_are_zero(tmp_path):
    def job(rank):
        used, added = torch.zeros(1), torch.full((1,), 5.0 + rank)
        optimiser = SynchronisedAdam([used], lr=1, betas=(0, 0), eps=1, clip=2)
        optimiser.add_param_group({"params": [added]})
        used.grad = torch.tensor([[100.0], [-1.0]][rank])
        added.grad = [None, torch.tensor([2.0])][rank]
        optimiser.step()
        return [used.item(), added.item()]

    wanted = pytest.approx([-0.5 / 1.5, 5 - 1 / 2])  # each moves by g/(|g| + 1)
    assert as_two_processes(job, tmp_path) == {0: wanted, 1: wanted}


def test_divergence_in_the_last_bit_is_reported_by_both_processes(tmp_path):
    def job(rank):
        model, data = problem()
        optimiser = SynchronisedAdam(model.parameters(), lr=0)
        fit(model, optimiser, data, steps=110)
        bias = model[0].bias.detach()
        bias.copy_(bias.nextafter(bias + rank))
        return fit(model, optimiser, data, steps=100)

    wanted = "the parameters of ranks [1] and of rank 0 have diverged by step 200."
    assert as_two_processes(job, tmp_path) == {0: wanted, 1: wanted}


def test_models_of_different_shapes_are_refused(tmp_path):
    results = as_two_processes(lambda rank: SynchronisedAdam([torch.zeros(2 + rank)]), tmp_path)
    assert ["different shapes" in results[rank] for rank in (0, 1)] == [True, True]


@pytest.mark.parametrize("fault", ["dies", "stalls", "never starts"])
def test_a_lost_peer_is_an_error_and_not_a_hang(tmp_path, fault):
    noticed = multiprocessing.get_context("fork").Event()

    def job(rank):
        model, data = problem()
        try:
            if rank == 0 or fault != "never starts":
                optimiser = SynchronisedRMSProp(model.parameters(), timeout=2)
                fit(model, optimiser, data, steps=5 if rank == 0 else 2)
        finally:
            if rank == 0:
                noticed.set()
        while fault != "dies" and not noticed.is_set():  # stay alive until rank 0 gives up
            time.sleep(0.05)
        os._exit(1)

    assert "died, or did not answer within 2 s" in as_two_processes(job, tmp_path)[0]


def test_the_example_fits_one_critic_under_torchrun(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    script = ROOT / "examples" / "sharded_critic.py"
    done = python("-m", "torch.distributed.run", *launch, script, env=LOOPBACK, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    explained = dict(re.findall(r"rank (\d) explains (\S+)", done.stdout))
    assert explained["0"] == explained["1"]
    assert float(explained["0"]) > 0.4
