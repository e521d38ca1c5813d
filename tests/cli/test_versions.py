"""``vc4rt compile --specialise`` stores versions, which then need no compiler."""

from pathlib import Path

import numpy as np
import pytest
import trio

import vc4rt.sync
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


COPY = """kernel void k(read_only image2d_t src, sampler_t how, write_only image2d_t dst) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(dst, at, read_imagef(src, how, convert_float2(at)));
}"""


def test_a_stored_version_knows_formats_and_samplers(cli, monkeypatch):
    Path("k.cl").write_text(COPY)
    modes = "src=rgba:unorm_int8 how=nearest,clamp dst=bgra:unorm_int8"
    out = cli(f"compile k.cl --specialise local=16,1 {modes} src.width=16").out
    assert f"k for local=16,1 {modes} src.width=16 src.row_pitch=64: " in out
    monkeypatch.setattr(compiler, "available", lambda: False)
    pixels = np.arange(128, dtype=np.uint8).reshape(2, 16, 4)

    def instructions(addressing, order, expected):
        with vc4rt.sync.open_context("qpu_sim") as ctx:
            kernel, queue = ctx.load(Path("k.bin").read_bytes()).kernel("k"), ctx.create_queue()
            how, dst = ctx.create_sampler(False, addressing), ctx.create_image(pixels, format=order)
            event = queue.run(kernel, (ctx.create_image(pixels), how, dst), (16, 2), (16, 1))
            assert np.array_equal(queue.read(dst), expected)
            return event.counters.instructions

    swapped = pixels[..., [2, 1, 0, 3]]
    general = instructions("none", "bgra", swapped), instructions("clamp", "rgba", pixels)
    assert instructions("clamp", "bgra", swapped) < min(general) / 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("src=rgb:unorm_int8", "as in src=rgba:unorm_int8"),
        ("how=smooth", "how (sampler_t) cannot be 'smooth'"),
        ("src.width=wide", "src.width (int) cannot be 'wide'"),
    ],
)
def test_a_bad_format_or_sampler_is_named(cli, words, cause):
    Path("k.cl").write_text(COPY)
    assert cause in cli(f"compile k.cl --specialise local=16,1 {words}", 1).err
