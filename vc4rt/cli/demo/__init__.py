"""``vc4rt demo``: the whole path, from OpenCL C to a picture that is checked against numpy."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import numpy as np

import vc4rt
from vc4rt.cli import costs
from vc4rt.cli.demo import picture
from vc4rt.cli.terminal import CommandError, add_backend_option, progress

_WIDTH, _HEIGHT = 800, 600


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("edges.png"), help="default: %(default)s"
    )
    add_backend_option(parser)


async def run(arguments: argparse.Namespace) -> None:
    source = Path(__file__).with_name("edges.cl").read_text(encoding="utf-8")
    async with vc4rt.open_context(backend=arguments.backend) as context:
        print(f"Device:   {context.device.name}")
        with progress("Drawing a picture"):
            scene = picture.render(_WIDTH, _HEIGHT)

        started = time.perf_counter()
        with progress("Building edges.cl"):
            program = await context.build(source)
        print(f"Built:    edges.cl in {time.perf_counter() - started:.3f} s")

        queue = context.create_queue()
        pixels = await context.create_buffer(scene)
        drawing = await context.create_buffer(np.zeros_like(scene))
        started = time.perf_counter()
        event = queue.enqueue_kernel(
            program.kernel("edges"),
            (pixels, drawing, _WIDTH, _HEIGHT),
            global_size=(_WIDTH, _HEIGHT),
        )
        with progress("Finding edges"):
            await event.wait()
        print(f"Ran:      {costs.summary(event.counters, time.perf_counter() - started)}")
        edges = await queue.read(drawing)

    if wrong := np.count_nonzero(edges != reference(scene)):
        raise CommandError(f"{wrong:,} of {edges.size:,} pixels differ from numpy's")
    print(f"Checked:  all {_WIDTH} x {_HEIGHT} pixels match numpy")
    arguments.output.write_bytes(picture.png(np.hstack([scene, edges])))
    print(f"Wrote:    {arguments.output}")


def reference(scene: picture.Grey) -> picture.Grey:
    padded = np.pad(scene.astype(np.int32), 1, mode="edge")
    columns = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    rows = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
    strength = np.abs(columns[:, 2:] - columns[:, :-2]) + np.abs(rows[2:] - rows[:-2])
    drawing: picture.Grey = (255 - np.minimum(strength, 255)).astype(np.uint8)
    return drawing
