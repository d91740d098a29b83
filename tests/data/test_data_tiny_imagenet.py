import shutil

import numpy as np
import pytest
from data_fixtures import encode, write

from samosa_jax.data import load_dataset
from samosa_jax.errors import SamosaError


def jpeg(level, *channels):
    return encode(np.full((64, 64, *channels), level, np.uint8), "JPEG", quality=100)


FILES = {
    "wnids.txt": b"n09\nn01\n",
    "train/n09/images/n09_0.JPEG": jpeg(30, 3),
    "train/n01/images/n01_1.JPEG": jpeg(20),  # greyscale
    "train/n01/images/n01_0.JPEG": jpeg(10, 3),
    "train/n01/images/._n01_0.JPEG": b"metadata",
    "train/n01/n01_boxes.txt": b"n01_0.JPEG\t0\t0\t9\t9\nn01_1.JPEG\t0\t0\t9\t9\n",
    "val/val_annotations.txt": b"val_2.JPEG\tn09\t0\t0\t9\t9\nval_10.JPEG\tn01\t0\t0\t9\t9\n",
    "val/images/val_2.JPEG": jpeg(40, 3),
    "val/images/val_10.JPEG": jpeg(50, 3),
    "test/images/test_0.JPEG": jpeg(60, 3),
}


def lay_out(parent, files, form):
    folder = write(parent / "tiny-imagenet-200", files)
    if form == "folder":
        return folder
    shutil.make_archive(folder, "zip", parent, folder.name)
    shutil.rmtree(folder)
    return folder.with_suffix(".zip")


@pytest.mark.parametrize("form", ["folder", "zip"])
@pytest.mark.parametrize("val_folder", ["val/images/val_2", "val/n09/val_2"])
def test_classes_are_sorted_and_val_is_the_test_split(val_folder, form, tmp_path):
    files = {name.replace("val/images/val_2", val_folder): data for name, data in FILES.items()}
    for directory in (lay_out(tmp_path, files, form), tmp_path):
        dataset = load_dataset("tinyimagenet", directory)
        assert dataset.classes == ("n01", "n09")
        assert dataset.train.images.shape == (3, 64, 64, 3)
        assert dataset.train.images.mean((1, 2, 3)).tolist() == [10, 20, 30]
        assert dataset.train.labels.tolist() == [0, 0, 1]
        assert dataset.test.images.mean((1, 2, 3)).tolist() == [40, 50]
        assert dataset.test.labels.tolist() == [1, 0]


@pytest.mark.parametrize("form", ["folder", "zip"])
@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("wnids.txt", None, "wnids.txt"),
        ("wnids.txt", b"n01\n", "n09, which wnids.txt lacks"),
        ("train/n01/images/n01_1.JPEG", None, "lacks n01_1.JPEG"),
        ("train/n01/images/n01_1.JPEG", b"\xff\xd8", "n01_1.JPEG"),
        ("train/n09/images/n09_0.JPEG", None, "no images in .*n09"),
        ("val/images/val_2.JPEG", None, "lacks val_2.JPEG"),
        ("val/val_annotations.txt", None, "val_annotations.txt"),
        ("val/val_annotations.txt", b"val_2.JPEG\tn09\nval_1", "val_annotations.txt"),
        ("val/val_annotations.txt", b"val_2.JPEG\tn09\n", "no line for val_10.JPEG"),
    ],
)
def test_a_missing_or_damaged_file_is_named(name, contents, message, form, tmp_path):
    files = {name: data for name, data in (FILES | {name: contents}).items() if data is not None}
    with pytest.raises(SamosaError, match=message):
        load_dataset("tinyimagenet", lay_out(tmp_path, files, form))


def test_a_cut_off_zip_is_named(tmp_path):
    archive = lay_out(tmp_path, FILES, "zip")
    archive.write_bytes(archive.read_bytes()[:2000])
    with pytest.raises(SamosaError, match=archive.name):
        load_dataset("tinyimagenet", tmp_path)
