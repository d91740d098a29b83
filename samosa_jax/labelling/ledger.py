"""A project's one SQLite file. docs/labelling.md describes the format."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from samosa_jax.errors import SamosaError

FILE_NAME = "samosa.sqlite"
FORMAT_VERSION = 1

# Answers and classes are only ever added. Undoing an import marks it, and deletes nothing.
_SCHEMA = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE files (path TEXT PRIMARY KEY, id TEXT NOT NULL, stamp TEXT NOT NULL);
CREATE TABLE former_files (path TEXT PRIMARY KEY, id TEXT NOT NULL);
CREATE TABLE edits (new_id TEXT PRIMARY KEY, id TEXT NOT NULL);
CREATE TABLE queries (
    number INTEGER PRIMARY KEY, strategy TEXT NOT NULL, seed INTEGER NOT NULL, state BLOB,
    time TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE picks (
    id TEXT PRIMARY KEY, path TEXT NOT NULL, query INTEGER NOT NULL REFERENCES queries,
    audit INTEGER NOT NULL);
CREATE TABLE imports (
    number INTEGER PRIMARY KEY, source TEXT NOT NULL, undone INTEGER NOT NULL DEFAULT 0,
    time TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE added_classes (name TEXT NOT NULL, import INTEGER NOT NULL REFERENCES imports);
CREATE TABLE answers (
    id TEXT NOT NULL, label TEXT NOT NULL, import INTEGER NOT NULL REFERENCES imports);
PRAGMA user_version = {FORMAT_VERSION};
"""
_STANDING = "import IN (SELECT number FROM imports WHERE NOT undone) ORDER BY rowid"


class File(NamedTuple):
    path: str
    id: str
    stamp: str  # changes when the file does


class Asked(NamedTuple):
    id: str
    path: str  # where it was then
    query: int
    audit: bool


class Answer(NamedTuple):
    id: str
    label: str


class Ledger:
    """Each method that writes is one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    @staticmethod
    def create(folder: Path, settings: Mapping[str, Any]) -> None:
        draft = folder / f".{FILE_NAME}.draft"
        draft.unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(draft)) as connection:
            connection.executescript(_SCHEMA)
            Ledger(connection).set_settings(settings)
        draft.replace(folder / FILE_NAME)

    @staticmethod
    @contextlib.contextmanager
    def open(folder: Path) -> Iterator["Ledger"]:
        path = folder / FILE_NAME
        try:
            with contextlib.closing(sqlite3.connect(path)) as connection:
                if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                    raise SamosaError(f"{path} is from a newer samosa_jax. Upgrade to open it.")
                yield Ledger(connection)
        except sqlite3.DatabaseError as error:
            raise SamosaError(
                f"Cannot use {path}: {error}.\nIf the disk is full, free some space. If the file "
                "is damaged, restore it from a copy."
            ) from error

    def settings(self) -> dict[str, Any]:
        return {name: json.loads(text) for name, text in self._db.execute("SELECT * FROM settings")}

    def set_settings(self, settings: Mapping[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in settings.items()]
        with self._db:
            self._db.executemany("REPLACE INTO settings VALUES (?, ?)", rows)

    def files(self) -> list[File]:
        """The images folder as it was last seen."""
        return list(map(File._make, self._db.execute("SELECT * FROM files ORDER BY path")))

    def update_files(self, changed: Sequence[File], gone: Iterable[str] = ()) -> None:
        leaving = [(path, "") for path in gone]
        sql = "REPLACE INTO former_files SELECT path, id FROM files WHERE path = ? AND id != ?"
        with self._db:
            self._db.executemany(sql, [*leaving, *((path, id) for path, id, _ in changed)])
            self._db.executemany("DELETE FROM files WHERE path = ? AND id != ?", leaving)
            self._db.executemany("REPLACE INTO files VALUES (?, ?, ?)", changed)

    def former_ids(self) -> dict[str, str]:
        """By path, the last image that has left it."""
        return dict(self._db.execute("SELECT * FROM former_files"))

    def edits(self) -> dict[str, str]:
        """By its new content, the id that a photo has kept through an edit."""
        return dict(self._db.execute("SELECT * FROM edits"))

    def add_edits(self, edits: Mapping[str, str]) -> None:
        kept = "(SELECT id FROM edits WHERE new_id = {0}.id) WHERE id IN (SELECT new_id FROM edits)"
        with self._db:
            self._db.executemany("REPLACE INTO edits VALUES (?, ?)", edits.items())
            for table in ("files", "answers"):
                self._db.execute(f"UPDATE {table} SET id = {kept.format(table)}")

    def asked(self) -> list[Asked]:
        return list(map(Asked._make, self._db.execute("SELECT * FROM picks ORDER BY rowid")))

    def strategies(self) -> dict[int, str]:
        """The name of what chose each query."""
        return dict(self._db.execute("SELECT number, strategy FROM queries ORDER BY number"))

    def strategy_state(self, strategy: str) -> bytes | None:
        sql = "SELECT state FROM queries WHERE strategy = ? ORDER BY number DESC"
        return (self._db.execute(sql, (strategy,)).fetchone() or [None])[0]

    def add_query(
        self, number: int, strategy: str, seed: int, state: bytes | None, asked: Sequence[Asked]
    ) -> None:
        with self._db:
            sql = "INSERT INTO queries (number, strategy, seed, state) VALUES (?, ?, ?, ?)"
            self._db.execute(sql, (number, strategy, seed, state))
            self._db.executemany("INSERT INTO picks VALUES (?, ?, ?, ?)", asked)

    def withdraw(self, query: int) -> int:
        """Returns the query's unanswered picks to the pool, and counts them."""
        answered = f"SELECT id FROM answers WHERE {_STANDING}"
        with self._db:
            sql = f"DELETE FROM picks WHERE query = ? AND id NOT IN ({answered})"
            return self._db.execute(sql, (query,)).rowcount

    def classes(self) -> tuple[str, ...]:
        added = self._db.execute(f"SELECT name FROM added_classes WHERE {_STANDING}")
        return (*self.settings()["classes"], *(name for (name,) in added))

    def answers(self) -> list[Answer]:
        """All that have not been undone, oldest first."""
        sql = f"SELECT id, label FROM answers WHERE {_STANDING}"
        return list(map(Answer._make, self._db.execute(sql)))

    def labels(self) -> dict[str, str]:
        """Each image's latest answer."""
        return {each.id: each.label for each in self.answers()}

    def add_import(self, source: str, answers: Sequence[Answer], classes: Sequence[str]) -> None:
        with self._db:
            number = self._db.execute(
                "INSERT INTO imports (source) VALUES (?)", (source,)
            ).lastrowid
            rows = [(*each, number) for each in answers]
            self._db.executemany("INSERT INTO answers VALUES (?, ?, ?)", rows)
            added = [(name, number) for name in classes]
            self._db.executemany("INSERT INTO added_classes VALUES (?, ?)", added)

    def undo(self) -> str:
        """Takes back the last import, and gives its source."""
        sql = "SELECT number, source FROM imports WHERE NOT undone ORDER BY number DESC"
        if not (last := self._db.execute(sql).fetchone()):
            raise SamosaError("There is no import to undo.")
        with self._db:
            self._db.execute("UPDATE imports SET undone = 1 WHERE number = ?", last[:1])
        return last[1]
