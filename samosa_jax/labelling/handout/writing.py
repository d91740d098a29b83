"""Fills a query's folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from samosa_jax.data.listing import has_image_suffix
from samosa_jax.labelling.handout import layout
from samosa_jax.labelling.handout.label_studio import write_label_studio
from samosa_jax.labelling.handout.previews import make_previews
from samosa_jax.labelling.handout.sheet import write_sheet
from samosa_jax.labelling.vocabulary import IRRELEVANT, SKIP, Pick
from samosa_jax.spreadsheet import write_table


def write_handout(
    folder: Path, picks: Sequence[Pick], images: Path, classes: Sequence[str], home: Path
) -> None:
    """Writes into the empty `folder`, which the caller then renames to `home`.

    No file refers to anything outside itself, so each works wherever it is moved or sent.
    """
    labels = [*classes, IRRELEVANT, SKIP]
    previews = make_previews([images / pick.path for pick in picks])
    rows = [(pick.id, pick.path, "", pick.suggestion) for pick in picks]
    write_table(folder / layout.TABLE, layout.COLUMNS, rows)
    write_sheet(folder / layout.SHEET, f"Query {home.name}", picks, previews, classes)
    write_label_studio(folder / layout.LABEL_STUDIO, picks, previews, labels)
    _write_copies(folder / layout.SORTING, picks, images, labels)


def _write_copies(folder: Path, picks: Sequence[Pick], images: Path, labels: Sequence[str]) -> None:
    for label in labels:
        (folder / label).mkdir(parents=True)
    for row, pick in enumerate(picks, layout.FIRST_ROW):
        suffix = Path(pick.path).suffix if has_image_suffix(pick.path) else ""
        # Not a link: turning the picture in a viewer would then change the original.
        shutil.copyfile(images / pick.path, folder / f"{row:04}-{pick.id}{suffix}")
