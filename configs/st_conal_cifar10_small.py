"""The ST-CoNAL paper's protocol, shrunk to minutes on a CPU: 400 to 1,200 labels at 16 px.

    samosa run --config=st_conal_cifar10_small

The 200 epochs and their snapshots are the paper's. docs/results.md has the results.
"""

from ml_collections import ConfigDict

from samosa_jax import read_config


def get_config() -> ConfigDict:
    config = read_config("st_conal_cifar10")
    config.data.update(image_size=16, initial_count=400)
    config.query.update(rounds=2, budget=400, candidates=4000)
    config.model.width = 8
    config.augment.shift = 2
    # The paper's rate for each image. A network this narrow fits only once that is lowered.
    config.train.update(batch_size=64, learning_rate=0.05, decay=0.3)
    return config
