"""The optimisers as torch users meet them: any module, saved state, mistakes and bad numbers."""

import copy
import io
import math
import runpy
import sys

import pytest
import torch
from torch import distributions, nn

from bqpg import BadInput
from bqpg.optim import NaturalAdagrad, NaturalAdam, NaturalAMSGrad, NaturalGradient, Newton
from support.runs import ROOT, assert_identical
from support.softmax import EXACT, Problem, assert_close

FISHER = {"lr": 0.01, "curvature": "fisher"}
MAKERS = {
    "plain": lambda groups: NaturalGradient(groups, **FISHER, shrinkage="cg"),
    "adagrad": lambda groups: NaturalAdagrad(groups, **FISHER),
    "adam": lambda groups: NaturalAdam(groups, **FISHER, shrinkage="lanczos", shrinkage_period=3),
    "amsgrad": lambda groups: NaturalAMSGrad(groups, **FISHER),
    "blocks": lambda groups: NaturalAdam(groups, **FISHER, block_diagonal=True, lag="linear"),
    "newton": lambda groups: Newton(groups, 0.01, adaptive=True),
}


def closure_name(name):
    return "loss" if name == "newton" else "distribution"


def snapshot(problem, optimiser):
    return copy.deepcopy([problem.theta, optimiser.state_dict()])


@pytest.mark.parametrize("name", MAKERS)
def test_a_saved_optimiser_goes_on_exactly(name):
    whole, file = Problem(), io.BytesIO()
    optimiser = MAKERS[name](whole.layers())
    whole.train(optimiser, 4, closure_name(name))
    torch.save(optimiser.state_dict(), file)
    resumed, forgetful = copy.deepcopy(whole), copy.deepcopy(whole)
    loaded = MAKERS[name](resumed.layers())
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    wanted = whole.train(optimiser, 3, closure_name(name))
    assert torch.equal(resumed.train(loaded, 3, closure_name(name)), wanted)
    fresh = MAKERS[name](forgetful.layers())
    assert not torch.equal(forgetful.train(fresh, 3, closure_name(name)), wanted)


class Cube(torch.autograd.Function):
    """Written in the old style, which torch.func refuses."""

    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, upstream):
        return 3 * context.saved_tensors[0] ** 2 * upstream


class Assorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.unused = nn.Embedding(7, 3), nn.Linear(2, 2)
        self.filters = nn.Sequential(nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4), nn.ReLU())
        self.memory = nn.LSTM(3, 3, batch_first=True)
        self.frozen = nn.Linear(3, 3).requires_grad_(False)
        self.gain = nn.Parameter(torch.ones(3))

    def forward(self, words):
        states = self.memory(self.filters(self.words(words)))[0]
        return self.frozen(states[:, -1]) * Cube.apply(self.gain)


@pytest.mark.parametrize("curvature", ["fisher", "gauss_newton"])
def test_it_trains_a_module_of_assorted_layers(curvature):
    torch.manual_seed(0)
    model, words = Assorted(), torch.randint(7, (40, 4))
    before, places = copy.deepcopy(model), [p.data_ptr() for p in model.parameters()]
    optimiser = NaturalAdam(
        model.parameters(), 0.03, curvature, betas=(0.3, 0.3), lag="linear", damping=0.01
    )
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.99)

    def closure():
        logits = model(words)
        loss = nn.functional.cross_entropy(logits, words[:, -1] % 3)
        return (
            (logits, loss)
            if curvature == "gauss_newton"
            else distributions.Categorical(None, logits)
        )

    losses = []
    for _ in range(15):
        optimiser.zero_grad()
        losses.append(nn.functional.cross_entropy(model(words), words[:, -1] % 3))
        losses[-1].backward()
        optimiser.step(closure)
        scheduler.step()
    assert losses[-1] < losses[0] / 2
    assert [p.data_ptr() for p in model.parameters()] == places
    for (name, new), old in zip(model.named_parameters(), before.parameters(), strict=True):
        assert torch.equal(new, old) == name.startswith(("unused", "frozen")), name


@pytest.mark.parametrize("independent", [False, True])
def test_a_gaussian_that_holds_the_parameters_has_the_analytic_fisher_at_the_lag(independent):
    mean, scale = (nn.Parameter(torch.tensor([row]).double()) for row in ([0.0, 1], [0.5, 2]))
    options = EXACT | {"damping": 0, "betas": (0, 0.5), "lag": "linear"}
    optimiser = NaturalAdam([mean, scale], **FISHER, **options)

    def closure():
        normal = distributions.Normal(mean, scale)
        return distributions.Independent(normal, 1) if independent else normal

    mean.grad, scale.grad = torch.ones_like(mean), torch.ones_like(scale)
    first = scale.detach().clone()
    optimiser.step(closure)
    lagged = (first + scale.detach()) / 2
    assert_close(torch.cat(optimiser.direction(closure)), torch.cat([lagged**2, lagged**2 / 2]))


def test_a_parameter_that_joins_late_restarts_the_memory():
    problem = Problem()
    first, second = problem.layers()
    optimiser = NaturalAdam([first], **FISHER)
    before = problem.train(optimiser, 2)
    optimiser.add_param_group(second)
    assert (problem.train(optimiser, 1) != before).all()
    assert [state["step"] for state in optimiser.state.values()] == [1] * 4


def used_up(problem):
    logits = problem.model(problem.inputs)
    logits.sum().backward()
    return distributions.Categorical(logits=logits)


def crash(problem):
    raise KeyError("the user's own bug")


WRONG = [
    ("fisher", Problem.loss, r"must return the model's torch Distribution.*shape \(\)"),
    ("fisher", lambda problem: None, "got None"),
    ("fisher", lambda problem: distributions.Categorical(torch.ones(3)), "does not depend on"),
    ("fisher", lambda problem: Problem.distribution(copy.deepcopy(problem)), "does not depend on"),
    ("fisher", lambda p: distributions.StudentT(3, p.model(p.inputs)), "no KL for .* StudentT"),
    ("fisher", used_up, "must not call backward"),
    ("fisher", crash, "the user's own bug"),
    ("gauss_newton", Problem.distribution, r"\(outputs, loss\).*got a Categorical"),
    ("gauss_newton", lambda problem: problem.outputs_and_loss()[::-1], r"\(outputs, loss\)"),
    ("gauss_newton", lambda p: (p.model(p.inputs), p.loss()), "does not depend on the outputs"),
]


@pytest.mark.parametrize(("curvature", "closure", "message"), WRONG)
def test_a_wrong_closure_is_named_and_changes_nothing(curvature, closure, message):
    problem = Problem()
    optimiser = NaturalAdam(problem.model.parameters(), 0.01, curvature)
    problem.train(optimiser, 2, "distribution" if curvature == "fisher" else "outputs_and_loss")
    before = snapshot(problem, optimiser)
    with pytest.raises(KeyError if closure is crash else BadInput, match=message):
        optimiser.step(lambda: closure(problem))
    assert_identical(snapshot(problem, optimiser), before)


def test_other_mistakes_at_a_step_are_named():
    problem = Problem()
    optimiser = NaturalAdam(problem.model.parameters(), **FISHER)
    before = snapshot(problem, optimiser)
    with pytest.raises(BadInput, match=r"Call loss\.backward"):
        optimiser.step(problem.distribution)
    problem.gradient()
    with pytest.raises(BadInput, match="NaturalAdam needs a closure"):
        optimiser.step()
    with pytest.raises(BadInput, match=r"rescale must return .* shape \(23,\)"):
        optimiser.step(problem.distribution, rescale=lambda x: x[1:])
    with pytest.raises(BadInput, match="must return the loss, a scalar"):
        Newton(problem.model.parameters(), 0.1).step(problem.distribution)
    assert_identical(snapshot(problem, optimiser), before)
    problem.model[0].float()
    with pytest.raises(BadInput, match="all float32 or all float64"):
        optimiser.step(problem.distribution)


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("warmed", [0, 3])
@pytest.mark.parametrize("fault", ["gradient", "curvature"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_non_finite_numbers_skip_the_step_and_leave_no_trace(name, warmed, fault, value, caplog):
    problem = Problem()
    optimiser = MAKERS[name](problem.layers())
    problem.train(optimiser, warmed, closure_name(name))
    problem.gradient()
    before, factor = snapshot(problem, optimiser), value if fault == "curvature" else 1
    if fault == "gradient":
        problem.model[2].bias.grad[0] = value

    def closure():
        logits = factor * problem.model(problem.inputs)
        if name == "newton":
            return logits.square().mean()
        return distributions.Categorical(logits=logits, validate_args=False)

    optimiser.step(closure)
    assert_identical(snapshot(problem, optimiser), before)
    assert [report.skipped for report in optimiser.reports] == [f"the {fault} is not finite"] * 2
    assert f"step skipped: the {fault} is not finite" in caplog.text


def test_zero_gradients_negative_curvature_and_reversed_rescaling_skip_the_step(caplog):
    problem = Problem()
    optimiser = NaturalGradient(problem.model.parameters(), 0.01, "gauss_newton")
    theta = problem.train(optimiser, 1, "outputs_and_loss")  # so that CG has a warm start

    def concave():
        outputs, loss = problem.outputs_and_loss()
        return outputs, -loss

    optimiser.step(concave)
    optimiser.step(problem.outputs_and_loss, rescale=torch.neg)
    optimiser.step(problem.outputs_and_loss, rescale=lambda x: math.nan * x)
    optimiser.zero_grad(set_to_none=False)
    optimiser.step(problem.outputs_and_loss)
    assert torch.equal(problem.theta, theta)
    reasons = ["the solution points", "the rescaled", "the rescaled", "gradient is zero"]
    assert all(part in line for part, line in zip(reasons, caplog.messages, strict=True))


def test_a_misleading_warm_start_is_dropped():
    problem = Problem()
    optimiser = NaturalGradient(problem.model.parameters(), **FISHER, cg_iterations=1)
    problem.train(optimiser, 1)
    for parameter in problem.model.parameters():
        parameter.grad *= -1e-3
    optimiser.step(problem.distribution)
    assert optimiser.reports[0].skipped is None


def test_a_block_with_no_gradient_does_not_hold_up_the_others():
    problem = Problem()
    problem.model[2].weight.data.zero_()
    theta, optimiser = problem.theta, MAKERS["blocks"](problem.layers())
    moved = problem.train(optimiser, 1) != theta
    assert moved.tolist() == [False] * 8 + [True] * 15


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (NaturalAdam, {"lr": -1}, "lr must be a finite number"),
        (NaturalAdam, {"lr": math.nan}, "lr must be a finite number"),
        (NaturalAdam, {"curvature": "hessian"}, "one of fisher, gauss_newton"),
        (NaturalAdam, {"betas": (0.9, 1)}, "betas must be two numbers"),
        (NaturalAdam, {"damping": -1}, "damping must be"),
        (NaturalAdam, {"cg_iterations": 0}, "cg_iterations must be a whole number"),
        (NaturalAdam, {"shrinkage": True}, "one of none, lanczos, cg"),
        (NaturalAdam, {"dampng": 1}, "Did you mean damping"),
        (NaturalAdam, {"block_diagonal": True}, "lag='linear'"),
        (NaturalAMSGrad, {"block_diagonal": True, "lag": "linear"}, "block_diagonal needs"),
        (NaturalAdagrad, {"warm_up": True}, "warm_up needs"),
    ],
)
def test_bad_settings_are_refused(kind, options, message):
    with pytest.raises(BadInput, match=message):
        kind(Problem().model.parameters(), **FISHER | options)


def test_groups_that_share_a_solve_must_agree():
    first, second = Problem().layers(second={"damping": 1})
    optimiser = NaturalAdam([first], **FISHER)
    with pytest.raises(BadInput, match="need the same damping"):
        optimiser.add_param_group(second)
    assert len(optimiser.param_groups) == 1


def test_the_example_learns_the_digits(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["classifier.py", "--epochs", "4"])
    runpy.run_path(str(ROOT / "examples" / "classifier.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.9
