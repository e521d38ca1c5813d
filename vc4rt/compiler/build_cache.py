"""Finished builds on disk. An entry also lists the files that must not have changed since."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from vc4rt.cache import Cache, digest, source_digest
from vc4rt.compiler.job import Job, Result, Specialisation

TOOLS = ("llvmlite", "ziglang")

_CACHE = Cache("programs")
VERSIONS = Cache("versions")  # of kernels, which depend on no file
# With these, the same text and the same included files may still build differently.
_UNREPEATABLE = re.compile(rb"__(?:DATE__|TIME__|TIMESTAMP__|has_include|has_embed)|#\s*embed")


def key(job: Job) -> str:
    return digest(
        _compiler_version(),
        repr((job.goal, job.options, job.profile, job.inspected, len(job.inputs))),
        *(part for given in job.inputs for part in (given.language, given.name, given.data)),
        *(part for header in sorted(job.headers.items()) for part in header),
    )


def version_key(job: Specialisation) -> str:
    return digest(_compiler_version(), job.text, repr((job.kernel, job.shape, job.profile)))


def load(key: str) -> tuple[bytes, str, tuple[str, ...]] | None:
    """Return the binary, the log and the included files."""
    entry = _CACHE.get(key)
    if entry is None:
        return None
    description, _, binary = entry.partition(b"\n")
    log, files, included = json.loads(description)
    unchanged = all(_fingerprint(_contents(path)) == known for path, known in files.items())
    return (binary, log, tuple(included)) if unchanged else None


def save(key: str, job: Job, result: Result, binary: bytes, started: float) -> None:
    files = {path: _contents(path) for path in _candidates(job, result.included)}
    texts = (
        *(given.data for given in job.inputs),
        *job.headers.values(),
        *filter(None, files.values()),
        *map(os.fsencode, job.options.flags),
    )
    if any(map(_UNREPEATABLE.search, texts)) or _touched(result.included, started):
        return
    fingerprints = {path: _fingerprint(contents) for path, contents in files.items()}
    description = json.dumps([result.log, fingerprints, result.included])
    _CACHE.put(key, description.encode() + b"\n" + binary)


def _candidates(job: Job, included: tuple[str, ...]) -> set[str]:
    """Return each included file, and each path at which a new file could take its place."""
    directories = {*job.options.include_directories, ".", *map(os.path.dirname, included)}
    prefixes = {os.path.join(directory, "") for directory in directories}
    names = {
        path.removeprefix(prefix)
        for path in included
        for prefix in prefixes
        if path.startswith(prefix)
    }
    return {*included, *(os.path.join(place, name) for place in directories for name in names)}


def _touched(paths: Iterable[str], since: float) -> bool:
    return not all(os.path.isfile(path) and os.path.getctime(path) < since for path in paths)


def _contents(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else None
    except OSError:
        return None


def _fingerprint(contents: bytes | None) -> str | None:
    return None if contents is None else digest(contents)


@functools.cache
def _compiler_version() -> str:
    package = Path(__file__).parents[1]
    # An upgrade writes a tool's files anew, and their metadata is far slower to look up.
    origins = [spec.origin for spec in map(importlib.util.find_spec, TOOLS) if spec]
    tools = [f"{origin} {os.path.getmtime(origin)}" for origin in origins if origin]
    code = source_digest(package / "compiler", package / "qpu")
    return digest(code, (package / "signature.py").read_bytes(), *tools)
