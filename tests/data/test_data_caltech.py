import shutil

import numpy as np
import pytest
from PIL import Image

from samosa_jax.data import load_dataset
from samosa_jax.errors import SamosaError


@pytest.fixture
def folder(tmp_path):
    """Each image's grey level is five times its number."""
    root = tmp_path / "data" / "256_ObjectCategories"
    for name, count in (("002.flag", 40), ("001.ak47", 21), ("257.clutter", 30)):
        (root / name).mkdir(parents=True)
        for index in range(count):
            Image.new("L", (30, 20), 5 * index).save(root / name / f"{name[:3]}_{index + 1:04}.jpg")
    (root / "002.flag" / "RENAME2").write_text("not an image, as in the publisher's archive")
    return root


def test_twenty_images_of_each_class_are_held_out_and_clutter_is_dropped(folder, tmp_path):
    dataset = load_dataset("caltech256", folder.parent, 8)
    assert dataset.classes == ("001.ak47", "002.flag")
    assert list(np.bincount(dataset.test.labels)) == [20, 20]
    assert list(np.round(dataset.train.images[:, 0, 0, 0] / 5)) == [20, *range(1, 40, 2)]
    archive = shutil.make_archive(
        tmp_path / "256_ObjectCategories", "tar", folder.parent, folder.name
    )
    assert load_dataset("caltech256", archive, 8).digest == dataset.digest


def test_a_class_that_lacks_images_is_named(folder):
    (folder / "001.ak47" / "001_0005.jpg").unlink()
    with pytest.raises(SamosaError, match=r"001\.ak47 has only 20"):
        load_dataset("caltech256", folder, 8)
