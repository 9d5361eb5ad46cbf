"""Embedding vectors in a SQLite file that processes share. A fault in it only costs time."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from zlib import crc32

FILE_NAME = "vectors-1.sqlite3"  # The number is that of the table's layout.

_MAX_VECTORS = 100_000
_LOCK_SECONDS = 5
_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB, checksum INTEGER)"


class VectorCache:
    """The vectors of one model, which is known by the bytes that define it."""

    def __init__(self, folder: str | os.PathLike[str], model: Iterable[bytes]) -> None:
        self._file = Path(os.path.expanduser(folder), FILE_NAME)
        self._model = b"".join(sha256(part).digest() for part in model)
        # What has failed isn't tried again, so that a stuck lock is waited for only once.
        self._failed: set[str] = set()

    def read(self, texts: Iterable[str]) -> dict[str, bytes]:
        """The vectors of those texts that have one saved."""
        found: dict[str, bytes] = {}
        if "read" in self._failed or not os.path.exists(self._file):
            return found
        with self._forgiving("read"), self._connection() as database:
            for text in texts:
                key = self._key(text)
                rows = database.execute("SELECT vector, checksum FROM vectors WHERE key = ?", [key])
                for vector, checksum in rows:
                    # SQLite notices damage to its structure, but not to a value.
                    if isinstance(vector, bytes) and crc32(key + vector) == checksum:
                        found[text] = vector
        return found

    def write(self, vectors: Mapping[str, bytes]) -> None:
        """Saves the vectors, and drops the oldest beyond the limit."""
        if self._failed or not vectors:
            return
        keyed = [(self._key(text), vector) for text, vector in vectors.items()]
        rows = [(key, vector, crc32(key + vector)) for key, vector in keyed]
        with self._forgiving("write"):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._connection() as database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
                database.execute(
                    "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?",
                    [_MAX_VECTORS],
                )

    def _key(self, text: str) -> bytes:
        return sha256(self._model + text.encode()).digest()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """One transaction on a connection of its own, since none may cross a thread or a fork."""
        with closing(sqlite3.connect(self._file, timeout=_LOCK_SECONDS)) as database, database:
            database.execute(_TABLE)
            yield database

    @contextmanager
    def _forgiving(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError):  # Locked, read-only or full.
            self._failed.add(action)
        except (sqlite3.DatabaseError, UnicodeDecodeError):  # Damaged: start afresh.
            with suppress(OSError):
                self._file.unlink()
