"""Swap the GP's state kernel for any GPyTorch kernel on its ten features in [−1, 1].

The kernel gets a low-rank root from pivoted Cholesky, so 15,000 samples need no n×n matrix.
`gp_kernel_error` in the metrics is the share of the kernel's trace that the root misses.
"""

from gpytorch.kernels import MaternKernel, ScaleKernel

import bqpg

if __name__ == "__main__":
    kernel = ScaleKernel(MaternKernel(nu=2.5, ard_num_dims=10))
    kernel.base_kernel.lengthscale = 2.0
    config = bqpg.Config(env_name="CartPole-v1", UAPG=True, batch_size=15_000, iterations=2, seed=0)
    run = bqpg.train(config, state_kernel=kernel)
    print("update {time_update:.2f} s, kernel error {gp_kernel_error:.1e}".format(**run.summary))
