"""``vc4rt compile --specialise`` stores versions, which then need no compiler."""

from pathlib import Path

import pytest
import trio

from tests.videocore.test_specialising import SOURCE, is_general, open_context, reverse
from vc4rt import compiler


@pytest.fixture(autouse=True)
def _source(cli, monkeypatch):
    monkeypatch.delenv("VC4RT_SPECIALISE", raising=False)
    Path("k.cl").write_text(SOURCE)


def test_a_stored_version_runs_the_launches_that_agree_with_it(cli, monkeypatch):
    exact = "global=96 local=48 tile=192 n=96"
    line = f"compile k.cl --specialise local=32 tile=128 --specialise k {exact}"
    assert f"k for {exact}: " in cli(line).out
    assert "# the same, for local=32 tile=128" in cli("disasm k.bin").out
    monkeypatch.setattr(compiler, "available", lambda: False)

    async def general(items, group):
        async with open_context() as ctx:
            program = await ctx.load(Path("k.bin").read_bytes())
            return is_general(program, await reverse(ctx, program, items, group, frame=items))

    launches = (64, 32), (320, 32), (96, 48), (192, 48), (64, 64)
    assert [trio.run(general, *sizes) for sizes in launches] == [False, False, False, True, True]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("j local=32 tile=128", "no kernel is named 'j'"),
        ("local=32", "as in tile=1024"),
        ("local=big tile=4", "'big' is not a size"),
        ("local=0 tile=4", "'0' is not one to three sizes"),
        ("local=512 tile=4", "at most 256 work-items"),
        ("global=100 local=32 tile=4", "does not divide"),
        ("local=32 tile=4 m=1", "has no parameter m"),
        ("local=32 tile=4 n=0x100000000", "n (int) cannot be"),
        ("local=32 tile=4 out=1", "out is no integer"),
    ],
)
def test_a_bad_shape_is_named_and_nothing_is_written(cli, words, cause):
    assert cause in cli(f"compile k.cl --specialise {words}", 1).err
    assert not Path("k.bin").exists()
