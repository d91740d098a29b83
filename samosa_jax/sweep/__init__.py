"""Many runs: a grid of settings, carried out on this machine or through Slurm."""

from samosa_jax.sweep.grids import grid, read_sweep, vary

__all__ = ["grid", "read_sweep", "vary"]
