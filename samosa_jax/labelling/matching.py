"""From what a person wrote to answers about images, or to an error that lists the faults."""

import collections
import functools
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from samosa_jax.data.damage import reading
from samosa_jax.errors import SamosaError
from samosa_jax.labelling.classes import Labels
from samosa_jax.labelling.ledger import Answer
from samosa_jax.labelling.vocabulary import Entry, content_id

_MOST_LISTED = 20


class Finder:
    """Tells which image an entry means."""

    def __init__(self, places: Iterable[tuple[str, str]], other_ids: Iterable[str], root: str):
        """`places` are the `(path, id)` of the images now, and of the picks when they were made.

        `root` is the name of the images folder.
        """
        self._places, self._root = list(places), _tidy(root)
        self.ids = {id for _, id in self._places} | set(other_ids)

    def find(self, entry: Entry) -> str:
        """An image that came as a file need not be one of `ids`."""
        named = entry.id and entry.id.lower()
        if entry.file:
            with reading(entry.file, "Replace it or remove it."):
                found = content_id(entry.file)
            # A viewer may have saved the copy again, and its name then says what it was.
            return named if found not in self.ids and named and named in self.ids else found
        path = _tidy(entry.path or "")
        if not named:
            return self._find_by_path(path)
        if named not in self.ids:
            raise SamosaError(f"no image of this project has the id {entry.id!r}.")
        if named not in self._by_path.get(path, {named}) and named in self._placed:
            raise SamosaError(
                f"the id {entry.id} is not that of {path!r}. Was one column sorted alone? "
                "Correct the row, or empty its id or its path."
            )
        return named

    def _find_by_path(self, path: str) -> str:
        if not path:
            raise SamosaError("it has a label, but neither an id nor a path.")
        parts = path.split("/")
        below_root = ["/".join(parts[i + 1 :]) for i, p in enumerate(parts) if p == self._root]
        for each in (path, *below_root):
            if len(found := self._by_path.get(each, set())) == 1:
                return next(iter(found))
        tails = tuple(f"/{each.casefold()}" for each in (path, *below_root))
        alike = {
            id: other
            for other, id in self._by_name.get(_as_uploaded(parts[-1]), ())
            if parts[0] == "*" or f"/{other.casefold()}".endswith(tails)
        }
        if len(alike) == 1:
            return next(iter(alike))
        if not alike:
            raise SamosaError(f"there is no image {path!r} in the images folder.")
        some = ", ".join(f"{other} ({id})" for id, other in list(alike.items())[:3])
        raise SamosaError(f"{path!r} could be any of {some}. Give its id or its whole path.")

    @functools.cached_property
    def _placed(self) -> set[str]:
        return {id for _, id in self._places}

    @functools.cached_property
    def _by_path(self) -> dict[str, set[str]]:
        found = collections.defaultdict(set)
        for path, id in self._places:
            found[_tidy(path)].add(id)
        return dict(found)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[tuple[str, str]]]:
        found: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)
        for path, ids in self._by_path.items():
            found[_as_uploaded(path.rpartition("/")[2])] += [(path, id) for id in sorted(ids)]
        return found


class Matched(NamedTuple):
    news: list[Answer]  # what its source has not said before
    repeated: list[Answer]
    strangers: dict[str, Path]  # the files that are not among the project's images, by id


def match(
    entries: Sequence[Entry],
    finder: Finder,
    labels: Labels,
    earlier: Iterable[Answer],
    name_source: Callable[[Entry], str],
) -> Matched:
    """A source that repeats itself says nothing, so an old file never reverts a correction."""
    last_word = {(each.source, each.id): each.label for each in earlier}
    matched, faults = Matched([], [], {}), []
    # A source must agree with itself, and so must all that is new.
    first: dict[tuple[str | None, str], tuple[str, str]] = {}
    for entry in entries:
        if not entry.label.strip():
            continue
        try:
            answer = Answer(finder.find(entry), labels.meant_by(entry.label), name_source(entry))
            is_news = not entry.source or last_word.get((answer.source, answer.id)) != answer.label
            for scope in (answer.source, None) if is_news else (answer.source,):
                label, where = first.setdefault((scope, answer.id), (answer.label, entry.where))
                if label != answer.label:
                    raise SamosaError(f"{answer.label!r}, but {where} calls that image {label!r}.")
        except SamosaError as error:
            faults.append(f"{entry.where}: {error}")
            continue
        (matched.news if is_news else matched.repeated).append(answer)
        if entry.file and answer.id not in finder.ids:
            matched.strangers[answer.id] = entry.file
    if faults := list(dict.fromkeys(faults)):
        more = [f"and {len(faults) - _MOST_LISTED} more"] * (len(faults) > _MOST_LISTED)
        raise SamosaError("\n  ".join(["Nothing was imported:", *faults[:_MOST_LISTED], *more]))
    return matched


def _as_uploaded(name: str) -> str:
    """What Label Studio keeps of a name. Such a file's path is "*/NAME"."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_")).casefold()


def _tidy(path: str) -> str:
    path = unicodedata.normalize("NFC", path).replace("\\", "/")
    return path and posixpath.normpath(path)
