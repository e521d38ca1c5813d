"""``vc4rt run --profile`` names the cause of each cost, and the line that it belongs to."""

import re
from pathlib import Path

import pytest

SOURCE = """#include "wave.h"
kernel void k(global int *a, global int *b) {
    local int tile[32];
    int i = get_local_id(0), own[40];
    tile[i] = a[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < 40; j++) own[(j + a[0]) % 40] = j;
    a[i] = wave(tile[31 - i]) + own[b[1]];
    b[i * i + 2] = 1;
    atomic_inc(b);
}"""


@pytest.mark.parametrize("mode", ["never", "always"])
def test_each_cause_is_named(cli, monkeypatch, mode):
    monkeypatch.setenv("VC4RT_SPECIALISE", mode)
    Path("k.cl").write_text(SOURCE)
    Path("wave.h").write_text("\nfloat wave(int x) { return sin((float)x); }")
    out = cli("run k.cl zeros:32 zeros:1024 -g 32 -l 32 -o out --profile").out
    rows = re.findall(r"^ *([\d.]+)% +\S+ +\S+  (.{,17}) *(\d*)[* ]? ?(.*)", out, re.MULTILINE)
    found = {(cause.strip(), line) for _, cause, line, _ in rows}
    assert any(cause.startswith("emulated") and "wave.h" in text for _, cause, _, text in rows)
    assert sum(float(share) for share, *_, text in rows if "no source line" in text) < 1
    if mode == "never":
        assert found >= {("local memory", "5"), ("barrier", "6"), ("private memory", "7")}
        assert found >= {("scatter", "9"), ("atomic", "10"), ("work-item loop", "")}
