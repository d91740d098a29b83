"""samosa_jax beside PyTorch on the same work. Run `python -m benchmarks --help`."""
