"""What each key of metrics.jsonl means.

A run logs only the keys of the parts that it has. A value that is not finite is null, and only the
`time_` keys differ between repeats of a seed.
"""

METRICS: dict[str, dict[str, str]] = {
    "Every run": {
        "iteration": "iterations so far",
        "env_steps": "environment steps so far",
        "episodes": "how many episodes ended in this batch",
        "return_mean": "their mean return; null if none ended",
        "return_std": "the standard deviation of their returns",
        "return_min": "the least of their returns",
        "return_max": "the greatest of their returns",
        "episode_length_mean": "their mean length",
        "eval_NAME": "the evaluation's return_mean, return_std, return_min, return_max, "
        "length_mean and episodes: every --eval_every iterations, and in summary.json",
        "time_rollout": "seconds spent collecting",
        "time_update": "seconds spent on everything else",
        "stopped_by": "in summary.json, if the run ended early: stop_at_return or callback",
    },
    "Policy gradients": {
        "batch_size": "the samples in this batch, where that varies, as with --batch_growth",
        "info_KEY": "with --log_info KEY: the mean of info[KEY], a number or a boolean, over the "
        "steps that have it; null if none does",
        "entropy": "the policy's mean entropy before the step",
        "action_std": "the policy's mean standard deviation, for continuous actions; with "
        "--scale_actions, its unit is half of each action's range",
        "critic_explained_variance": "the share of the λ-returns' variance that the critic "
        "explains, before it is fitted to them",
        "gradient_norm": "the length of the gradient g",
        "cg_residual": "‖g − Gd‖/‖g‖: how far conjugate gradients are from the natural direction d",
        "kl": "the step's measured KL divergence; 0 if no step was taken",
        "step_outcome": "accepted; rejected by the line search; overridden, with --override; or "
        "skipped, for a gradient that is zero or not finite, or curvature that is not positive",
        "step_fraction": "the share of the full step that was taken",
        "step_gain": "the step's gain in the surrogate objective",
        "step_cosine_to_mc": "with --compare_to_mc: the direction's cosine to Monte Carlo's on the "
        "same batch, in the Fisher metric for NPG and TRPO",
    },
    "Bayesian quadrature": {
        "gp_signal_to_noise": "the energy of the targets y along the top k score directions, over "
        "what noise alone would put there",
        "gp_residual_weight": "w = c₂n/(c₂n + σ²): the weight on what the prior mean has missed",
        "gp_prior_share": "the length of the learned prior's part of the gradient, over the "
        "whole's; it can exceed 1",
        "gp_log_likelihood": "the log marginal likelihood, per sample",
        "gp_noise": "the GP's noise variance σ²",
        "gp_fisher_coefficient": "c₂, with its learned scale",
        "gp_state_share": "‖c₁K_sα‖/‖y − m‖: how much of the residual the state kernel takes",
        "gp_fisher_share": "‖c₂K_fα‖/‖y − m‖: how much of it the Fisher kernel takes",
        "gp_spectrum_share": "the share of ‖U‖² that rank k captures; for your own module ‖U‖² is "
        "estimated from random probes, so it can exceed 1",
        "gp_kernel_error": "the error of the state kernel's root, relative to its diagonal",
    },
    "UAPG": {
        "uapg_scale_min": "the least factor by which it scaled the step along any direction",
        "uapg_scale_max": "the greatest such factor",
        "uapg_cosine": "the cosine between its direction and the plain one",
        "uapg_signal_to_noise": "with --UAPG_rule radius: the ratio that sets the step's length",
        "uapg_dropped": "how many eigenvalues were dropped for not being positive",
        "uapg_fallback": "1 if its direction pointed downhill, so that the plain one was used",
    },
}
