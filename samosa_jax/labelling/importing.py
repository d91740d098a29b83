"""Takes answers into a project, all of them or none."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from samosa_jax.data.images import read_picture, why_unreadable
from samosa_jax.errors import SamosaError
from samosa_jax.labelling.classes import Labels, new_classes
from samosa_jax.labelling.folder import ProjectFolder
from samosa_jax.labelling.matching import Finder, match
from samosa_jax.labelling.vocabulary import Entry
from samosa_jax.spreadsheet import printable


@dataclasses.dataclass(frozen=True)
class Imported:
    new: dict[str, int]  # first answers, by label
    corrected: list[tuple[str, str, str]]  # path, old label, new label
    unchanged: int
    outdated: int  # repeated by their source, but corrected since by another, whose word stands
    examples: int  # images from outside the images folder, now copied into the project
    classes: tuple[str, ...]  # added
    unusable: dict[str, str]  # the reason, by path


def import_entries(
    folder: ProjectFolder, source: str, entries: Sequence[Entry], add_classes: Sequence[str]
) -> Imported:
    ledger = folder.ledger
    classes = new_classes(add_classes, ledger.classes())
    labels, earlier = ledger.labels(), ledger.answers()
    places = [(each.path, each.id) for each in ledger.asked()]
    places += [(each.path, each.id) for each in folder.scan.files]
    finder = Finder(places, [*labels, *folder.examples()], folder.images.name)
    home = folder.path.resolve()

    def name_source(entry: Entry) -> str:
        """The same after the project has moved."""
        path = entry.source.resolve() if entry.source else Path(source)
        return printable((path.relative_to(home) if path.is_relative_to(home) else path).as_posix())

    accepted = Labels((*ledger.classes(), *classes))
    news, repeated, strangers = match(entries, finder, accepted, earlier, name_source)
    unusable = {}
    for id, file in list(strangers.items()):
        try:
            read_picture(file, 64)
        except SamosaError as error:
            unusable[str(strangers.pop(id))] = why_unreadable(error)
        else:
            folder.keep_example(id, file)
    news = [each for each in news if each.id in finder.ids or each.id in strangers]
    if news or classes:
        ledger.add_import(printable(source), news, classes)

    given, path_of = {each.id: each.label for each in news}, {id: path for path, id in places}
    changed = {id: label for id, label in given.items() if labels.get(id) != label}
    outdated = {each.id for each in repeated if labels[each.id] != each.label} - given.keys()
    return Imported(
        new=dict(collections.Counter(label for id, label in changed.items() if id not in labels)),
        corrected=[
            (path_of.get(id, id), labels[id], changed[id]) for id in changed if id in labels
        ],
        unchanged=len({each.id for each in (*news, *repeated)} - changed.keys() - outdated),
        outdated=len(outdated),
        examples=len(strangers),
        classes=classes,
        unusable=unusable,
    )
