"""ST-CoNAL on CIFAR-100, from 2,000 to 10,000 labels, by the ST-CoNAL paper's protocol.

    samosa run --config=st_conal_cifar100

The paper reports 5.47 points above random picks after the last query.
"""

from ml_collections import ConfigDict

from samosa_jax import read_config


def get_config() -> ConfigDict:
    config = read_config("st_conal_cifar10")  # the authors keep CIFAR-10's normalisation
    config.data.update(name="cifar100", initial_count=2000)
    config.query.budget = 2000
    config.train.decay = 0.5
    return config
