from pathlib import Path

import numpy as np
import pytest
from data_fixtures import noise

from samosa_jax.data import load_dataset
from samosa_jax.errors import SamosaError

tf = pytest.importorskip("tensorflow")
tfds = pytest.importorskip("tensorflow_datasets")

IMAGES = noise(20, 6, 6, 1)
ROWS = {"train": range(12), "validation": range(12, 16), "test": range(16, 20)}


class Specks(tfds.core.GeneratorBasedBuilder):
    """Image number n has the class n % 3."""

    VERSION = tfds.core.Version("1.0.0")
    splits, unlabelled = tuple(ROWS), ()

    def _info(self):
        features = {
            "picture": tfds.features.Image(shape=(6, 6, 1)),
            "kind": tfds.features.ClassLabel(names=["red", "green", "blue"]),
            "coarse": tfds.features.ClassLabel(num_classes=1),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("picture", "kind"),
        )

    def _split_generators(self, manager):
        return {split: self._generate_examples(ROWS[split]) for split in self.splits}

    def _generate_examples(self, rows):
        for row in rows:
            kind = -1 if row in self.unlabelled else row % 3
            yield row, {"picture": IMAGES[row], "kind": kind, "coarse": 0}


class Sentences(Specks):
    def _info(self):
        features = tfds.features.FeaturesDict({"text": tfds.features.Text()})
        return tfds.core.DatasetInfo(builder=self, features=features)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


def prepare(directory, file_format="tfrecord", **attributes):
    builder = Specks(data_dir=directory, file_format=file_format)
    vars(builder).update(attributes)
    config = tfds.download.DownloadConfig(num_shards=2, try_download_gcs=False)
    builder.download_and_prepare(download_config=config)
    return builder


def assert_holds(split, rows):
    found = [next(n for n in range(20) if (image == IMAGES[n]).all()) for image in split.images]
    assert sorted(found) == list(rows)
    assert split.labels.tolist() == [row % 3 for row in found]


def test_both_formats_load_in_the_order_of_tfds(tmp_path):
    prepare(tmp_path / "tfrecord")
    source = prepare(tmp_path / "array_record", "array_record").as_data_source("train")
    expected = np.stack([source[row]["picture"] for row in range(12)]).repeat(3, -1)
    for name in ("tfrecord", "array_record"):
        for directory in (tmp_path / name, tmp_path / name / "specks/1.0.0"):
            dataset = load_dataset("tfds:specks", directory)
            assert dataset.classes == ("red", "green", "blue")
            np.testing.assert_array_equal(dataset.train.images, expected)
            assert_holds(dataset.train, ROWS["train"])
            assert_holds(dataset.test, ROWS["test"])


def test_a_missing_set_is_prepared_without_the_gpu(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *given: calls.append(given))
    assert_holds(load_dataset("tfds:specks", tmp_path / "new").train, ROWS["train"])
    assert calls == [([], "GPU")]


def test_a_prepared_set_needs_no_builder_code(tmp_path):
    prepare(tmp_path)
    folder = (tmp_path / "specks").rename(tmp_path / "motes") / "1.0.0"
    for path in list(folder.iterdir()):
        path.rename(folder / path.name.replace("specks", "motes"))
    info = folder / "dataset_info.json"
    info.write_text(info.read_text().replace("specks", "motes"))
    assert_holds(load_dataset("tfds:motes", tmp_path).train, ROWS["train"])


@pytest.mark.parametrize(
    "attributes", [{"splits": ["train", "validation"]}, {"unlabelled": ROWS["test"]}]
)
def test_validation_stands_in_for_a_missing_or_unlabelled_test(attributes, tmp_path):
    prepare(tmp_path, **attributes)
    assert_holds(load_dataset("tfds:specks", tmp_path).test, ROWS["validation"])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"splits": ["train"]}, "its splits are: train"), ({"unlabelled": [5]}, "has no label")],
)
def test_missing_labels_are_reported(attributes, message, tmp_path):
    prepare(tmp_path, **attributes)
    with pytest.raises(SamosaError, match=message):
        load_dataset("tfds:specks", tmp_path)


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_a_damaged_shard_is_named(file_format, tmp_path):
    shard = next(Path(prepare(tmp_path, file_format).data_dir).glob("*train*-00001-of-*"))
    for damaged in (shard.read_bytes()[:300], b""):
        shard.write_bytes(damaged)
        with pytest.raises(SamosaError, match=shard.name):
            load_dataset("tfds:specks", tmp_path)
    shard.unlink()
    with pytest.raises(SamosaError, match=shard.name):
        load_dataset("tfds:specks", tmp_path)


@pytest.mark.parametrize(
    ("name", "folder", "message"),
    [
        ("spocks", ".", "no data set of that name"),
        ("", ".", "data.name"),
        ("sentences", ".", "not an image classification set"),
        ("sentences", "specks/1.0.0", "holds specks"),
    ],
)
def test_a_wrong_name_is_refused_briefly(name, folder, message, tmp_path):
    prepare(tmp_path)
    with pytest.raises(SamosaError, match=message) as caught:
        load_dataset(f"tfds:{name}", tmp_path / folder)
    assert len(str(caught.value).splitlines()) <= 4
