"""Small data sets in their publishers' layouts, with the answers that loading them must give."""

import io
import pickle
import struct
import subprocess
import sys
import tarfile

import numpy as np
from PIL import Image


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def encode(pixels, kind="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def tar_gz(files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return file.getvalue()


def start_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def python2_pickle(value):
    """The opcodes that Python 2 and NumPy 1 wrote, in which all strings are bytes."""

    def dump(value):
        match value:
            case str():
                return dump(value.encode())
            case bytes():
                return b"T" + struct.pack("<i", len(value)) + value
            case int():
                return b"J" + struct.pack("<i", value)
            case list():
                return b"](" + b"".join(map(dump, value)) + b"e"
            case dict():
                return b"}(" + b"".join(dump(k) + dump(v) for k, v in value.items()) + b"u"
        return b"".join(
            [
                b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R",
                b"(K\x01" + dump(value.shape[0]) + dump(value.shape[1]) + b"\x86",
                b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R",
                b"(K\x03U\x01|NNN" + dump(-1) + dump(-1) + b"K\x00tb",
                b"\x89" + dump(value.tobytes()) + b"tb",
            ]
        )

    return b"\x80\x02" + dump(value) + b"."


CLASSES = ("plane", "car", "bird")
IMAGES = noise(12, 32, 32, 3)  # ten to train on, then two to test on
LABELS = np.array([2, 0, 1, 1, 2, 0, 0, 2, 1, 0, 1, 2], np.uint8)
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(12, -1)


def cifar_files(name, layout, dumps=pickle.dumps):
    """Contents by path, as the archive holds them."""
    if name == "cifar10":
        batches = {f"data_batch_{n + 1}": slice(2 * n, 2 * n + 2) for n in range(5)}
        batches["test_batch"] = slice(10, 12)
        folder = "cifar-10-batches-" + {"binary": "bin", "python": "py"}[layout]
        records = np.column_stack([LABELS, PLANES])
        text, meta, prefix = "batches.meta.txt", "batches.meta", ""
    else:
        batches = {"train": slice(10), "test": slice(10, 12)}
        folder = f"cifar-100-{layout}"
        records = np.column_stack([np.full(12, 19, np.uint8), LABELS, PLANES])
        text, meta, prefix = "fine_label_names.txt", "meta", "fine_"
    if layout == "binary":
        files = {f"{batch}.bin": records[rows].tobytes() for batch, rows in batches.items()}
        files[text] = "\n".join([*CLASSES, "", ""]).encode()
    else:
        files = {
            batch: dumps({"data": PLANES[rows], f"{prefix}labels": LABELS[rows].tolist()})
            for batch, rows in batches.items()
        }
        files[meta] = dumps({f"{prefix}label_names": list(CLASSES)})
    return {f"{folder}/{file}": data for file, data in files.items()}


def assert_is_cifar_fixture(dataset):
    assert dataset.classes == CLASSES
    np.testing.assert_array_equal(dataset.train.images, IMAGES[:10], strict=True)
    np.testing.assert_array_equal(dataset.test.images, IMAGES[10:], strict=True)
    np.testing.assert_array_equal(dataset.train.labels, LABELS[:10].astype(np.int32), strict=True)
    np.testing.assert_array_equal(dataset.test.labels, LABELS[10:].astype(np.int32), strict=True)
