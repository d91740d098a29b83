"""`python -m samosa_jax.main --config=...`, which is `samosa run --config=...`."""

import sys

from samosa_jax import cli

if __name__ == "__main__":
    sys.exit(cli.main(["run", *sys.argv[1:]]))
