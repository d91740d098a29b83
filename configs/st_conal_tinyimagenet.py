"""ST-CoNAL on Tiny ImageNet, fine-tuning an ImageNet ResNet-18 at 224 px.

    samosa run --config=st_conal_tinyimagenet

The paper reports 1.92 points above random picks after the last query. Its authors released no
settings for this data set: the epochs, the number of queries and the strengths of the
augmentations are our reading. ImageNet contains these classes, so the results do not compare
with training from scratch.
"""

from ml_collections import ConfigDict

from samosa_jax import read_config


def get_config() -> ConfigDict:
    config = read_config("st_conal_cifar100")
    config.data.update(name="tinyimagenet", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    config.query.candidates = 20_000
    config.model.update(pretrained="timm/resnet18.a1_in1k", input_size=224, dropout=0.5)
    config.augment.update(shift=0, rotation=10, least_area=0.5, jitter=0.2)
    # Snapshots follow epochs 60, 70, ..., 100.
    config.train.update(epochs=100, decay_at=(0.6,), snapshots_from=0.6)
    return config
