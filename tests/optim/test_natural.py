"""The natural optimisers against dense float64 arithmetic."""

import itertools

import pytest
import torch

from bqpg.optim import NaturalAdagrad, NaturalAdam, NaturalAMSGrad, NaturalGradient
from support.softmax import EXACT, Problem, assert_close, damped, unit_step

ALL = [NaturalGradient, NaturalAdagrad, NaturalAdam, NaturalAMSGrad]
BETAS = (0.6, 0.7)
LR = 0.3  # long steps, so that the curvature at θ̄ is far from that at θ


def build(kind, problem, groups=None, lr=LR, curvature="fisher", **options):
    options = EXACT | {"betas": BETAS, "lanczos_iterations": 23} | options
    return kind(groups or problem.model.parameters(), lr, curvature, **options)


def stored(optimiser, name):
    return torch.cat([state[name] for state in optimiser.state.values()])


@pytest.mark.parametrize("lag", ["linear", "search"])
@pytest.mark.parametrize("kind", ALL)
def test_eight_steps_follow_the_dense_recursion(kind, lag):
    """It has no correction of the curvature, one damping, and ĝ in α, unlike Barron's code."""
    problem, (b1, b2) = Problem(seed=1), BETAS
    optimiser = build(kind, problem, lag=lag)
    lagged, m, record, x, moves = problem.theta, 0, 0, None, []
    for t in range(1, 9):
        g, theta = problem.gradient(), problem.theta
        m = b1 * m + (1 - b1) * g
        side = m / (1 - b1**t) if kind in (NaturalAdam, NaturalAMSGrad) else g
        w = {NaturalGradient: 0, NaturalAdagrad: (t - 1) / t}.get(kind, b2)
        mixed = w * problem.fisher(lagged) + (1 - w) * problem.fisher(theta)
        top = torch.linalg.eigvalsh(mixed)[-1]
        moves.append(kind is not NaturalAMSGrad or bool(top > record))
        record = max(record, top)
        if moves[-1] and lag == "linear":
            lagged = w * lagged + (1 - w) * theta
        elif moves[-1]:
            probe = side if x is None else x
            points = [lagged + (theta - lagged) * i / 9 for i in range(10)]
            lagged = min(points, key=lambda at: ((problem.fisher(at) - mixed) @ probe).norm())
        matrix = damped(problem.fisher(lagged))
        x = torch.linalg.solve(matrix, side)

        optimiser.step(problem.distribution)
        step = problem.theta - theta
        assert_close(step, unit_step(matrix, side, LR))
        assert float(step @ matrix @ step) == pytest.approx(LR, rel=1e-9)
    assert set(moves[1:]) == ({True, False} if kind is NaturalAMSGrad else {True})


@pytest.mark.parametrize("kind", ALL)
def test_the_preconditioner_keeps_its_history_and_cg_starts_from_half_the_last_solution(kind):
    """One CG iteration from x₀ goes to the minimum along M⁻¹r."""
    problem, b2 = Problem(), BETAS[1]
    optimiser = build(kind, problem, lr=0.01, cg_iterations=1, betas=(0, b2), lag="linear")
    history, averages, x = [], [], 0 * problem.theta
    for t in range(1, 5):
        g, theta = problem.gradient(), problem.theta
        history.append((g**2 + 0.001) ** 0.75)
        weights = [(1 - b2) * b2**age / (1 - b2**t) for age in reversed(range(t))]
        averages.append(sum(w * q for w, q in zip(weights, history, strict=True)))
        diagonal = {
            NaturalGradient: history[-1],
            NaturalAdagrad: sum(history) / t,
            NaturalAdam: averages[-1],
            NaturalAMSGrad: torch.stack(averages).amax(0),
        }[kind]
        optimiser.step(problem.distribution)
        matrix = damped(problem.fisher(stored(optimiser, "lagged")))
        residual = g - matrix @ x / 2
        along = residual / diagonal
        x = x / 2 + along * (residual @ along) / (along @ matrix @ along)
        assert_close(problem.theta - theta, -x * (0.01 / (g @ x)).sqrt())


def test_a_converged_solve_is_the_same_for_any_preconditioner_and_start():
    ends = []
    for preconditioned, warm in itertools.product([True, False], repeat=2):
        problem = Problem()
        optimiser = build(NaturalAdam, problem, preconditioned=preconditioned, cg_warm_start=warm)
        ends.append(problem.train(optimiser, 3))
        assert_close(ends[-1], ends[0])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (NaturalAdam, {"betas": (0, 0)}),
        (NaturalAdam, {"betas": (0, 0), "block_diagonal": True}),
        (NaturalGradient, {"block_diagonal": True}),
    ],
)
def test_zero_betas_and_a_single_block_are_the_plain_variant(kind, options):
    plain, other, truncated = Problem(), Problem(), {"cg_iterations": 4, "lag": "linear"}
    wanted = plain.train(build(NaturalGradient, plain, **truncated), 4)
    assert torch.equal(other.train(build(kind, other, **truncated, **options), 4), wanted)


def test_gauss_newton_equals_fisher_for_cross_entropy():
    first, second = Problem(), Problem()
    wanted = first.train(build(NaturalAdam, first), 3)
    optimiser = build(NaturalAdam, second, curvature="gauss_newton")
    assert_close(second.train(optimiser, 3, "outputs_and_loss"), wanted)


def test_warm_up_shortens_the_first_step_by_the_root_of_one_minus_beta():
    cold, warm = Problem(), Problem()
    start = cold.theta
    full = cold.train(build(NaturalAMSGrad, cold), 1) - start
    short = warm.train(build(NaturalAMSGrad, warm, warm_up=True), 1) - start
    assert_close(short, full * (1 - BETAS[1]) ** 0.5)


def dense_shrinkage(values, size, samples):
    a, b = values.sum(), values.square().sum()
    rho = ((1 - 2 / size) * b + a**2) / ((samples + 1 - 2 / size) * (b - a**2 / size))
    return min(1.0, float(rho)), float(a / size)


def test_lanczos_shrinkage_is_refreshed_once_a_period():
    problem = Problem()
    optimiser = build(
        NaturalGradient, problem, shrinkage="lanczos", shrinkage_period=2, batch_size=30
    )
    for t in range(4):
        g, theta = problem.gradient(), problem.theta
        fisher = problem.fisher(theta)
        if t % 2 == 0:
            rho, d = dense_shrinkage(torch.linalg.eigvalsh(fisher), 23, 30)
        optimiser.step(problem.distribution)
        assert 0.01 < rho < 1
        assert optimiser.reports[0][-2:] == pytest.approx((rho, d))
        wanted = unit_step(damped((1 - rho) * damped(fisher), rho * d), g, LR)
        assert_close(problem.theta - theta, wanted, 1e-6)


@pytest.mark.parametrize(("samples", "rho"), [(20, None), (1, 1.0)])
def test_cg_shrinkage_reads_the_raw_spectrum_and_uses_it_a_step_later(samples, rho):
    """On a quadratic it must not drift, as it would from a preconditioned or shrunk spectrum."""
    values = torch.tensor([5.0, 3.0, 1.0, 0.5]).double()
    theta = torch.nn.Parameter(torch.tensor([9.0, -20.0, 7.0, 30.0]).double())
    optimiser = NaturalGradient(
        [theta], 0.01, "gauss_newton", shrinkage="cg", batch_size=samples, cg_warm_start=False
    )

    def closure():
        return theta, (values * theta**2).sum() / 2

    found = []
    for t in range(4):
        if t == 3:
            values = 2 * values  # at ρ = 1 only Lanczos can notice this, and it does so at once
        theta.grad = values * theta.detach()
        optimiser.step(closure)
        found.append(optimiser.reports[0][-2:])
    wanted = dense_shrinkage(values / 2, 4, samples)
    assert wanted[0] == rho if rho else wanted[0] < 0.9
    assert found[0] == (0, 1)
    assert found[1:3] == [pytest.approx(wanted)] * 2
    assert found[3] == pytest.approx((wanted[0], wanted[1] * (2 if rho else 1)))


def test_barrons_shrinkage_reads_the_preconditioned_and_shrunk_spectrum():
    values = torch.tensor([5.0, 3.0, 1.0, 0.5]).double()
    theta = torch.nn.Parameter(torch.tensor([0.9, -2.0, 0.7, 3.0]).double())
    optimiser = NaturalGradient([theta], 0.01, "gauss_newton", shrinkage="barron", batch_size=20)
    rho, d = 0, 1
    for _ in range(3):
        theta.grad = g = values * theta.detach()
        optimiser.step(lambda: (theta, (values * theta**2).sum() / 2))
        assert optimiser.reports[0][-2:] == pytest.approx((rho, d))
        spectrum = ((1 - rho) * (values + 1e-4) + rho * d) / (g**2 + 0.001) ** 0.75
        rho, d = dense_shrinkage(spectrum, 4, 20)


@pytest.mark.parametrize("curvature", ["fisher", "gauss_newton"])
def test_blocks_have_their_own_settings_and_all_see_the_same_weights(curvature):
    problem = Problem()
    own = [{"lr": 0.3, "damping": 0.01, "betas": (0.5, 0.2)}, {"lr": 0.1, "damping": 0.2}]
    groups = problem.layers(*own)
    optimiser = build(NaturalAdam, problem, groups, 1, curvature, block_diagonal=True, lag="linear")
    b1, b2 = torch.tensor([(0.5, 0.2)] * 8 + [BETAS] * 15, dtype=torch.float64).T
    lagged, m = problem.theta, 0
    for t in range(1, 4):
        g, theta = problem.gradient(), problem.theta
        m, lagged = b1 * m + (1 - b1) * g, b2 * lagged + (1 - b2) * theta
        fisher, side = problem.fisher(lagged), m / (1 - b1**t)
        optimiser.step(problem.distribution if curvature == "fisher" else problem.outputs_and_loss)
        for rows, settings in zip([slice(8), slice(8, 23)], own, strict=True):
            matrix = damped(fisher[rows, rows], settings["damping"])
            wanted = unit_step(matrix, side[rows], settings["lr"])
            assert_close((problem.theta - theta)[rows], wanted)


def test_groups_share_one_solve_and_keep_their_own_rates():
    problem = Problem()
    optimiser = build(NaturalGradient, problem, problem.layers(second={"lr": LR / 4}))
    g, theta = problem.gradient(), problem.theta
    optimiser.step(problem.distribution)
    wanted = unit_step(damped(problem.fisher(theta)), g, LR)
    assert_close(problem.theta - theta, torch.cat([wanted[:8], wanted[8:] / 2]))


def test_direction_returns_the_solution_and_leaves_the_weights():
    problem = Problem()
    optimiser, g, theta = build(NaturalAdam, problem), problem.gradient(), problem.theta
    parts = optimiser.direction(problem.distribution)
    assert [part.shape for part in parts] == [p.shape for p in problem.model.parameters()]
    x = torch.cat([part.flatten() for part in parts])
    assert_close(x, torch.linalg.solve(damped(problem.fisher(theta)), g))
    assert torch.equal(problem.theta, theta)
    assert_close(stored(optimiser, "momentum"), g)


def test_a_rescaled_solution_gets_a_step_of_the_same_length():
    problem, scales = Problem(), torch.linspace(1, 3, 23).double()
    optimiser, g, theta = build(NaturalAdam, problem), problem.gradient(), problem.theta
    optimiser.step(problem.distribution, rescale=lambda x: scales * x)
    matrix = damped(problem.fisher(theta))
    bent = scales * torch.linalg.solve(matrix, g)
    assert_close(problem.theta - theta, -bent * (LR / (bent @ matrix @ bent)).sqrt())
