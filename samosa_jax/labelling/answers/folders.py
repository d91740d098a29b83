"""Answers given by putting images into folders that are named after their classes."""

import re
from collections.abc import Container
from pathlib import Path

from samosa_jax.data.listing import is_image, visible_files
from samosa_jax.labelling.vocabulary import ID, Entry


def read_class_folders(folder: Path, ignore: Container[str] = ()) -> list[Entry]:
    """An image that lies in `folder` itself is unanswered."""
    entries = []
    for file in map(Path, visible_files(folder)):
        inside = file.relative_to(folder)
        label = inside.parts[0] if len(inside.parts) > 1 else ""
        if label not in ignore and is_image(str(file)):
            id, within = id_in_name(file.name), inside.parts[1:-1]
            entries.append(Entry(str(file), label, id, file=file, within=within))
    return entries


def id_in_name(name: str) -> str | None:
    """Only a whole word in lower case: cameras give names such as IMG2024010112000000."""
    words = re.split(r"[\W_]", name)
    return next((word for word in words if ID.fullmatch(word) and word.islower()), None)
