"""The task that the fast recipe was tuned on: CIFAR-10, judged by held-out training images."""

from ml_collections import ConfigDict

from samosa_jax import read_config


def get_config() -> ConfigDict:
    config = read_config("cifar100_small")
    config.data.update(name="cifar10", known_fraction=1.0, validation_fraction=0.2)
    config.data.update(mean=(0.4914, 0.4822, 0.4465), std=(0.2023, 0.1994, 0.2010))
    config.strategy.name = "random"
    config.query.budget = 80  # for about as many knowns as the open-set study ends with
    config.eval.rounds = (3,)
    return config
