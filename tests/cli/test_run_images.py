"""``vc4rt run`` with images and samplers."""

from pathlib import Path

import numpy as np
import pytest

PHOTO = np.arange(0, 192, 2, dtype=np.uint8).reshape(4, 6, 4)
SOURCE = """
kernel void shift(image2d_t src, sampler_t how, float2 at, write_only image2d_t dst) {
    int2 p = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(dst, p, read_imagef(src, how, convert_float2(p) + at));
}
kernel void gather(image3d_t cube, image1d_buffer_t table, write_only image1d_buffer_t out) {
    int i = get_global_id(0);
    write_imagei(out, i, read_imagei(table, read_imagei(cube, (int4)(i, 1, 1, 0)).x));
}"""


@pytest.fixture
def run(cli):
    Path("k.cl").write_text(SOURCE, encoding="utf-8")
    np.save("my photo é.npy", np.asfortranarray(PHOTO))
    np.save("src.npy", PHOTO)
    return lambda words, status=0: cli(f"run k.cl -k shift {words} -g 6,4 -o out", status)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("'my photo é.npy' nearest 0,0 zeros:4,6,4", PHOTO),
        ("dst=zeros:4,6:rgba 'my photo é.npy:bgra' none 0,0", PHOTO[..., [2, 1, 0, 3]]),
        ("src.npy clamp 9,0 zeros:4x6x2:uint16", np.zeros((4, 6, 2), np.uint16)),
        ("src.npy how=Repeat 0,0 zeros:4,6", np.full((4, 6), PHOTO[0, 0, 0])),
        ("src.npy linear,clamp_to_edge 1,0.5 zeros:4,5", PHOTO[:, :5, 0] + 4),
    ],
)
def test_ways_to_write_images_and_samplers(run, words, expected):
    run(words)
    assert [path.name for path in Path("out").iterdir()] == ["dst.npy"]
    np.testing.assert_array_equal(np.load("out/dst.npy"), expected, strict=True)


def test_an_image_has_its_parameters_type(run, cli):
    np.save("cube.npy", np.arange(12, dtype=np.int8).reshape(2, 2, 3))
    np.save("table.npy", np.arange(12, dtype=">i4") * 10)
    printed = cli("run k.cl -k gather cube.npy:signed_int8 table.npy zeros:3:int32 -g 3")
    assert printed.out == "out = [ 90 100 110]\n"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("src.npy cubic 0,0 zeros:4,6", "a filter (nearest, linear)"),
        ("src.npy nearest,linear 0,0 zeros:4,6", "two values for filter"),
        ("src.npy nearest 0,0 zeros:4,6,3", "argument dst (image2d_t): a pixel has 1, 2 or 4"),
        ("src.npy:rgba8 nearest 0,0 zeros:4,6", "may name one order"),
        ("src.npy:float32 nearest 0,0 zeros:4,6", "not converted"),
        ("src.npy nearest 0,0 zeros:4,6:int7", "int7"),
        ("src.npy nearest 0,0 zeros:4,999999999999", "IMAGE2D_MAX_WIDTH"),
        ("x.npy nearest 0,0 zeros:4,6", "has 2 axes"),
        ("src.npy nearest 0,0 out/dst.npy:bgra", "is an input"),
    ],
)
def test_bad_images_and_samplers(run, words, complaint):
    Path("out").mkdir()
    np.save("out/dst.npy", PHOTO)
    assert complaint in run(words, status=1).err
    assert np.array_equal(np.load("out/dst.npy"), PHOTO)
