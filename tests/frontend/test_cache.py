import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from vc4rt.cache import Cache, digest, source_digest


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("VC4RT_CACHE_DIR", str(tmp_path))
    return tmp_path


def files(root):
    return [path for path in root.rglob("*") if path.is_file()]


def test_entries_come_back_by_name_and_key():
    Cache("a").put("key", b"value")
    assert Cache("a").get("key") == b"value"
    assert Cache("a").get("other") is None
    assert Cache("b").get("key") is None


@pytest.mark.parametrize("damage", [lambda _: b"", lambda d: d[:-1], lambda d: d[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss_and_can_be_replaced(root, damage):
    cache = Cache("a")
    cache.put("key", b"value")
    (path,) = files(root)
    path.write_bytes(damage(path.read_bytes()))
    assert cache.get("key") is None
    cache.put("key", b"value")
    assert cache.get("key") == b"value"


def test_a_directory_that_cannot_be_made_only_misses(root):
    (root / "a").write_text("a file is in the way")
    Cache("a").put("key", b"value")
    assert Cache("a").get("key") is None


def test_the_bound_holds_and_what_is_used_stays(root):
    cache = Cache("a", max_bytes=1 << 20)
    cache.put("kept", b"x")
    for number in range(200):
        for path in files(root):
            os.utime(path, (number, number))
        assert cache.get("kept") == b"x"
        cache.put(str(number), bytes(20_000))
    assert 1 << 19 < sum(path.stat().st_size for path in files(root)) <= 1 << 20


def test_readers_see_whole_entries_while_others_write():
    cache, values = Cache("a"), [bytes([n]) * 50_000 for n in range(4)]
    cache.put("key", values[0])

    def churn(value):
        return [cache.put("key", value) or cache.get("key") in values for _ in range(25)]

    with ThreadPoolExecutor(4) as pool:
        assert all(map(all, pool.map(churn, values)))


def test_digests_tell_parts_and_sources_apart(root):
    assert digest("ab", "c") != digest("a", "bc")
    (root / "library.cl").write_text("one")
    before = source_digest(root)
    (root / "library.cl").write_text("two")
    assert source_digest(root) != before
