"""A program's builds and specialised versions in one file, for a board that has no compiler.

``VC4RT_RECORD`` names a file to add to, and ``VC4RT_BUILDS`` one to answer from. Unlike those of
the disk cache, its keys hold nothing of this machine. It is an SQLite database, so that several
processes can record at once and a board reads only what it needs.
"""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from vc4rt.cache import digest
from vc4rt.compiler.job import Job, Language
from vc4rt.errors import Error, ErrorCode
from vc4rt.profiles import Profile
from vc4rt.qpu import binary
from vc4rt.qpu.executable import Version

if TYPE_CHECKING:
    import sqlite3

RECORD, REPLAY = "VC4RT_RECORD", "VC4RT_BUILDS"
FORMAT = 1

_APPLICATION_ID = int.from_bytes(b"vc4b", "big")
_BUSY_SECONDS = 60.0
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TABLE builds (key, folders, included, log, binary, UNIQUE (key, folders, included))",
    "CREATE TABLE versions (program, kernel, shape, binary, UNIQUE (program, kernel, shape))",
)
# PyOpenCL ends each source with a random name, which nothing uses.
_CACHE_DEFEATER = re.compile(rb"\n\n__constant int pyopencl_defeat_cache_[0-9a-f]+ = 0;\Z")


def is_recording() -> bool:
    return bool(os.environ.get(RECORD))


def is_replaying() -> bool:
    return bool(os.environ.get(REPLAY)) and not is_recording()


def add_build(job: Job, data: bytes, log: str, included: Iterable[str]) -> None:
    folders = job.options.include_directories
    fingerprints = _fingerprints(list(included), folders)
    row = _key(job), json.dumps(folders), json.dumps(fingerprints), json.dumps(log), data
    with _open(RECORD) as database:
        database.execute("REPLACE INTO builds VALUES (?, ?, ?, ?, ?)", row)


def add_version(text: bytes, profile: Profile, version: Version) -> None:
    name, data = version.kernel.signature.name, binary.dump_version(version)
    row = digest(text, profile.name), name, repr(version.shape), data
    with _open(RECORD) as database:
        database.execute("REPLACE INTO versions VALUES (?, ?, ?, ?)", row)


def find_build(job: Job) -> tuple[bytes, str] | None:
    """Return the binary and the log.

    Included files may lie elsewhere on this machine, or be absent. One that is here must be the
    same. If one is absent, only the names of the folders can tell two builds apart.
    """
    folders = job.options.include_directories
    with _open(REPLAY) as database:
        query = (
            "SELECT folders, included, log, binary FROM builds WHERE key = ? ORDER BY rowid DESC"
        )
        rows = database.execute(query, (_key(job),)).fetchall()
    rows.sort(key=lambda row: -_common_ending(row[0], json.dumps(folders)))
    for recorded_folders, included, log, data in rows:
        alike = _last_names(json.loads(recorded_folders)) == _last_names(folders)
        found = [
            (_fingerprint(_files_named(name, folders)[: (was or "").count(" ") + 1]), was)
            for name, was in json.loads(included).items()
        ]
        if all(now == was or (now is None and alike) for now, was in found):
            return data, json.loads(log)
    return None


def recorded_versions(text: bytes, profile: Profile) -> tuple[Version, ...]:
    """Those that know most come first, since a launch takes the first that covers it."""
    if not (text and is_replaying()):
        return ()
    with _open(REPLAY) as database:
        query = "SELECT binary FROM versions WHERE program = ? ORDER BY rowid"
        rows = database.execute(query, (digest(text, profile.name),)).fetchall()
    return tuple(sorted((binary.load_version(data) for (data,) in rows), key=_openness))


def how_to_add(job: Job) -> str:
    path, names = os.environ[REPLAY], ", ".join(each.name for each in job.inputs)
    return (
        f"{path} has no build of {names} with this source, these options and these headers; "
        f"to add it, run the program where there is a compiler, with {RECORD}={Path(path).name}, "
        "and copy that file here again"
    )


@contextmanager
def _open(variable: str) -> Iterator[sqlite3.Connection]:
    """One transaction."""
    import sqlite3

    path, writes = _anchored(os.environ[variable]), variable == RECORD
    try:
        (path.parent if writes else path).stat()  # SQLite would not say what is missing
        uri = f"{path.as_uri()}?mode={'rwc' if writes else 'ro'}"
        with closing(sqlite3.connect(uri, timeout=_BUSY_SECONDS, uri=True)) as database, database:
            database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if writes and not path.stat().st_size:
                for statement in _SCHEMA:
                    database.execute(statement)
            if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
                raise ValueError("it is not a file of recorded builds")
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise ValueError(f"it has format version {version}, and we read up to {FORMAT}")
            yield database
    except (OSError, ValueError, sqlite3.Error) as cause:
        reason = cause.strerror if isinstance(cause, OSError) else cause
        raise Error(ErrorCode.INVALID_VALUE, f"{variable} names {path}: {reason}") from None


@functools.cache
def _anchored(path: str) -> Path:
    """A program that changes its working directory must go on with the same file."""
    return Path(path).absolute()


def _key(job: Job) -> str:
    options = job.options
    settings = job.goal, job.profile.name, options.flags, options.version, options.create_library
    return digest(
        json.dumps([*settings, len(job.inputs)]),
        *(
            _CACHE_DEFEATER.sub(b"", _plain(each.data))
            if each.language is Language.OPENCL_C
            else each.data
            for each in job.inputs
        ),
        *(part for name, text in sorted(job.headers.items()) for part in (name, _plain(text))),
    )


def _plain(text: bytes) -> bytes:
    """Two checkouts of a source may differ in these."""
    return text.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def _name_of(path: str, folders: Iterable[str]) -> str:
    around = (folder for folder in folders if Path(path).is_relative_to(folder))
    return next((str(Path(path).relative_to(folder)) for folder in around), path)


def _fingerprints(included: Sequence[str], folders: Sequence[str]) -> dict[str, str | None]:
    """A header can include its neighbour, though an earlier folder has a file of that name.

    So each name stands for all its files, up to the last one that was included.
    """
    used, fingerprints = {Path(path).resolve() for path in included}, {}
    for name in sorted({_name_of(path, folders) for path in included}):
        files = _files_named(name, folders)
        while files[1:] and files[-1] not in used:
            files.pop()
        fingerprints[name] = _fingerprint(files)
    return fingerprints


def _files_named(name: str, folders: Iterable[str]) -> list[Path]:
    paths = (Path(folder, name) for folder in (*folders, "."))
    return list(dict.fromkeys(path.resolve() for path in paths if path.is_file()))


def _fingerprint(files: Iterable[Path]) -> str | None:
    return " ".join(digest(_plain(path.read_bytes())) for path in files) or None


def _common_ending(a: str, b: str) -> int:
    return len(os.path.commonprefix([a[::-1], b[::-1]]))  # noqa: RUF071


def _last_names(folders: Iterable[str]) -> list[str]:
    return [Path(folder).name for folder in folders]


def _openness(version: Version) -> tuple[int, ...]:
    shape = version.shape
    unknown = [shape.global_size, shape.global_offset, *shape.values].count(None)
    return shape.aliased, shape.global_size is None, unknown, -sum(shape.alignments)
