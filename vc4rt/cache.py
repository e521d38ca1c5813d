"""A bounded store on disk that processes share. Whatever goes wrong with it is only a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_FORMAT = b"vc4rt cache 1"
_CHECK_BYTES = hashlib.sha256().digest_size
_SHARDS = 16  # a write scans only its own shard, and each shard holds its share of the bound
_BLOCK = 4096  # what even a tiny file takes on disk


def digest(*parts: bytes | str) -> str:
    """Return a key that differs whenever any of the parts does."""
    total = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        total.update(len(data).to_bytes(8, "little"))
        total.update(data)
    return total.hexdigest()


def source_digest(*directories: Path) -> str:
    """Return a key for the source files under these directories, as a version of their code."""
    parts: list[bytes | str] = []
    for directory in directories:
        for parent, children, names in os.walk(directory):
            children[:] = sorted(set(children) - {"__pycache__"})
            for name in sorted(names):
                if name.endswith((".py", ".cl", ".h", ".ll")) and not name.startswith("."):
                    with open(os.path.join(parent, name), "rb", buffering=0) as file:
                        parts += name, file.readall()
    return digest(*parts)


class Cache:
    """Entries under ``VC4RT_CACHE_DIR/name``. The least recently used go first."""

    def __init__(self, name: str, max_bytes: int = 256 << 20) -> None:
        self._name = name
        self._shard_bytes = max_bytes // _SHARDS

    @property
    def directory(self) -> Path:
        root = os.environ.get("VC4RT_CACHE_DIR") or platformdirs.user_cache_dir("vc4rt")
        return Path(root, self._name)

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        value = stored[_CHECK_BYTES:]
        if stored[:_CHECK_BYTES] != _check(key, value):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return value

    def put(self, key: str, value: bytes) -> None:
        if _CHECK_BYTES + len(value) + _BLOCK > self._shard_bytes:
            return
        path = self._path(key)
        with contextlib.suppress(OSError):
            self.directory.mkdir(0o700, parents=True, exist_ok=True)  # it holds code that we run
            path.parent.mkdir(exist_ok=True)
            self._evict(path.parent, self._shard_bytes - len(value) - _BLOCK)
            # Readers see a whole entry or none. What a killed writer leaves is evicted in its turn.
            descriptor, temporary = tempfile.mkstemp(dir=path.parent)
            with open(descriptor, "wb") as file:
                file.write(_check(key, value) + value)
            os.replace(temporary, path)

    def _path(self, key: str) -> Path:
        name = digest(key)
        return self.directory / name[0] / name[1:]

    @staticmethod
    def _evict(shard: Path, room: int) -> None:
        entries = []
        for path in shard.iterdir():
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        for _, size, path in sorted(entries, reverse=True):
            room -= size + _BLOCK
            if room < 0:
                path.unlink(missing_ok=True)


def _check(key: str, value: bytes) -> bytes:
    return bytes.fromhex(digest(_FORMAT, key, value))
