"""The race detector and the leak check see images as they see buffers."""

import numpy as np
import pytest

import vc4rt
from tests.runtime.backend import WITH_IMAGES, PythonBackend
from vc4rt.testing import Failure, explore

PHOTO = np.zeros((4, 6, 4), np.uint8)


def explore_pair(first, second):
    async def scenario(ctx):
        image, one, other = await ctx.create_image(PHOTO), ctx.create_queue(), ctx.create_queue()
        names = {"image": image, "blank": await ctx.create_image(PHOTO.shape), "ctx": ctx}
        names["invert"] = (await ctx.build("invert")).kernel("invert")
        events = [eval(first, names | {"q": one}), eval(second, names | {"q": other})]
        await vc4rt.wait_for_events(events)

    explore(scenario, backend=PythonBackend(**WITH_IMAGES), runs=3)


FILL_LEFT = "q.enqueue_fill_image(image, 0, region=(3, 4))"
INVERT = "q.enqueue_kernel(invert, (image, ctx.create_sampler(), blank), 1)"


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (
            FILL_LEFT,
            "q.enqueue_read_image(image, origin=(2, 3))",
            r"writes a rectangle .* image \d",
        ),
        (FILL_LEFT, INVERT, r"reads bytes 0..95 of image \d"),
        (INVERT, "q.enqueue_read_image(blank)", "missing wait_for"),
        ("q.enqueue_map_image(image)", INVERT, "still mapped"),
        ("q.enqueue_map_image(image)", "q.enqueue_marker()", "never unmapped"),
    ],
)
def test_the_explorer_finds_races_and_leaks(first, second, words):
    with pytest.raises(Failure, match=words):
        explore_pair(first, second)


def test_separate_columns_and_two_readers_do_not_race():
    explore_pair(FILL_LEFT, "q.enqueue_fill_image(image, 1, origin=(3, 0))")
    explore_pair(INVERT, "q.enqueue_read_image(image)")
