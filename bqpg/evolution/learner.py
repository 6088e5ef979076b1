"""One iteration of evolution strategies: play, score, precondition, step.

`return_mean` and `episode_length_mean` describe the perturbed episodes, and `return_unperturbed` is
that of θ before the step. `step_outcome` is "skipped" if θ did not move. The `wasserstein_` metrics
give the kernel's bandwidth, the basis size, the damping, the gain ratio (null if no gain was
predicted) and the count of fallbacks so far.
"""

import time

import numpy as np

from bqpg.core.seeding import derive_seed, numpy_stream
from bqpg.core.stateful import Stateful
from bqpg.envs.making import EnvFactory
from bqpg.evolution import update
from bqpg.evolution.config import ESConfig
from bqpg.evolution.novelty import Features, Novelty, PaperNovelty
from bqpg.evolution.population import Episodes, Population, perturbation
from bqpg.evolution.problem import Problem
from bqpg.evolution.wasserstein import wasserstein_natural_gradient
from bqpg.runs.learner import Metrics, Report


class EvolutionLearner(Stateful):
    """Moves the centre θ of a population. `env` is the user's own environment function."""

    saved = ("theta", "moments", "damping", "fallbacks", "forecast", "novelty")

    def __init__(self, config: ESConfig, env: EnvFactory | None = None) -> None:
        self.config = config
        problem = Problem(config, env)
        problem.rehearse()
        self.facts = problem.facts
        self.population = Population(problem)
        network, self.sigma = problem.network, problem.sigma
        initial = network.initial_positive if config.init == "positive" else network.initial
        self.theta = initial(numpy_stream(config.seed, "policy"))
        self.moments = np.zeros((2, len(self.theta)))
        self.damping = update.Damping(config.damping)
        self.fallbacks = 0
        # The mean return before the last step, and the gain that the step should bring.
        self.forecast = (0.0, 0.0)
        self.novelty: Novelty | None = None
        if config.novelty_weight:
            rng = numpy_stream(config.seed, "novelty features")
            rule = PaperNovelty if config.novelty_rule == "paper" else Novelty
            self.novelty = rule(Features.draw(problem.embedding_size, rng))

    def iterate(self, iteration: int) -> Report:
        """Play the population once, and take one step."""
        config = self.config
        seed = derive_seed(config.seed, "population", iteration)
        began = time.perf_counter()
        episodes = self.population.play(self.theta, seed)
        time_rollout = time.perf_counter() - began

        returns = episodes.returns[:-1]
        metrics: Metrics = {
            "return_unperturbed": episodes.task_returns[-1],
            "episode_length_mean": float(episodes.lengths[:-1].mean()),
        }
        pairs, size = range(config.num_pairs), len(self.theta)
        noise = np.stack([perturbation(seed, pair, size, config.unit_noise)[0] for pair in pairs])
        fitness = self.fitness(episodes, iteration)
        direction = update.antithetic_gradient(fitness, noise, self.sigma)
        if config.wasserstein:
            direction, extra = self.precondition(direction, episodes, noise, iteration)
            metrics |= extra
        direction = update.rescale(direction, config.clip)
        step, self.moments = update.adam_step(self.moments, direction, iteration, config.lr)
        self.theta = self.theta + step
        slope = update.antithetic_gradient(returns, noise, self.sigma)
        self.forecast = (float(returns.mean()), float(slope @ step))
        metrics["step_norm"] = np.linalg.norm(step)
        metrics["step_outcome"] = "accepted" if step.any() else "skipped"
        logged = episodes.task_returns[:-1].tolist()
        return Report(int(episodes.lengths.sum()), logged, time_rollout, metrics)

    def fitness(self, episodes: Episodes, iteration: int) -> np.ndarray:
        """(1 - beta) return + beta novelty, each standardised over the population."""
        fitness, beta = update.standardise(episodes.returns[:-1]), self.config.novelty_weight
        if self.novelty is None:
            return fitness
        rng = numpy_stream(self.config.seed, "novelty", iteration)
        novelty = self.novelty.update(episodes.embeddings[:-1], episodes.embeddings[-1], rng)
        return (1 - beta) * fitness + beta * update.standardise(novelty)

    def precondition(
        self, gradient: np.ndarray, episodes: Episodes, noise: np.ndarray, iteration: int
    ) -> tuple[np.ndarray, Metrics]:
        """Adjust the damping by how the last step turned out, then apply the metric."""
        config, began = self.config, time.perf_counter()
        before, predicted = self.forecast
        ratio = update.gain_ratio(float(episodes.returns[:-1].mean()) - before, predicted)
        if config.adaptive_damping and iteration > 1:
            self.damping = self.damping.after(ratio)
        natural = wasserstein_natural_gradient(
            gradient,
            episodes.embeddings[:-1],
            update.antithetic_scores(noise, self.sigma),
            rng=numpy_stream(config.seed, "basis", iteration),
            num_basis=config.basis_size(iteration),
            damping=self.damping.value,
            log_bandwidth=config.log_bandwidth,
            diagonal_damping=config.diagonal_damping,
            correction=config.correction,
        )
        self.fallbacks += natural.fell_back
        return natural.direction, {
            "wasserstein_bandwidth": natural.bandwidth,
            "wasserstein_basis": config.basis_size(iteration),
            "wasserstein_damping": self.damping.value,
            "wasserstein_gain_ratio": ratio,
            "wasserstein_fallbacks": self.fallbacks,
            "time_wasserstein": time.perf_counter() - began,
        }

    def close(self) -> None:
        """End the workers."""
        self.population.close()
