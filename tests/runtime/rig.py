"""What the runtime's tests share."""

from contextlib import asynccontextmanager, contextmanager

import numpy as np
import pytest
import trio

import vc4rt
from tests.runtime.backend import KERNELS, PythonBackend
from vc4rt.actors.scheduler import Scheduler

SLICE = 0.01


class VirtualScheduler(Scheduler):
    """Uses no threads, and each slice takes `SLICE` on trio's clock."""

    def now(self):
        return round(trio.current_time() * 1e9)

    async def offload(self, function):
        await trio.lowlevel.cancel_shielded_checkpoint()
        return function()

    async def advance(self, job, first):
        await trio.sleep(SLICE)
        return job.advance(0)


class Rig:
    """A context on the Python backend, with a queue, every kernel and a log that they append to."""

    async def set_up(self, ctx):
        self.ctx, self.device = ctx, ctx.platform.backend.device
        self.program = await ctx.build(" ".join(KERNELS))
        self.queue = ctx.create_queue()
        self.log = await ctx.create_buffer(np.zeros(64, np.int32))
        self._log_words = self.device.memories[-1].data.view(np.int32)
        return self

    def launch(self, name, *args, on=None, **options):
        return (on or self.queue).enqueue_kernel(self.program.kernel(name), args, 1, **options)

    async def run(self, name, *args, on=None, **options):
        return await (on or self.queue).run(self.program.kernel(name), args, 1, **options)

    def append(self, value, **options):
        return self.launch("append", self.log, value, **options)

    @property
    def appended(self):
        return self._log_words[1 : 1 + self._log_words[0]].tolist()

    def count(self, c_type):
        return self.ctx.statistics().live_objects.get(c_type, 0)


@asynccontextmanager
async def open_rig(backend=None, **options):
    options.setdefault("scheduler", VirtualScheduler())
    async with vc4rt.open_context(backend or PythonBackend(), **options) as ctx:
        yield await Rig().set_up(ctx)


@contextmanager
def raises(code, text=None, kind=vc4rt.Error):
    with pytest.raises(kind, match=text) as caught:
        yield caught
    assert caught.value.code == vc4rt.ErrorCode.__members__.get(code, code)


async def settle():
    """Let everything happen that can, in virtual time."""
    await trio.sleep(100 * SLICE)
