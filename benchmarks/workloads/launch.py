"""A case made ready to run, on vc4rt or on a peer. Each run starts from fresh inputs."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

import vc4rt
from benchmarks.section import check
from benchmarks.workloads.cases import Case, Local


@dataclass(frozen=True)
class Timing:
    """From enqueue to the end of the wait."""

    seconds: float
    cpu_seconds: float


class Launch:
    @classmethod
    async def prepare(cls, ctx: vc4rt.Context, case: Case, binary: bytes | None = None) -> Launch:
        program = await (ctx.load(binary) if binary else ctx.build(case.source, case.options))

        async def argument(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return await ctx.create_buffer(value)
            return vc4rt.Local(value.nbytes) if isinstance(value, Local) else value

        args = [await argument(value) for value in case.args]
        return cls(case, ctx.create_queue(), program.kernel(case.name), args)

    def __init__(
        self, case: Case, queue: vc4rt.Queue, kernel: vc4rt.Kernel, args: list[Any]
    ) -> None:
        self._case, self._queue, self._kernel, self._args = case, queue, kernel, args

    async def run(self) -> tuple[Timing, vc4rt.Event]:
        """Raise `WrongResultError` unless the result matches the reference."""
        case, queue = self._case, self._queue
        output = self._args[case.output]
        await queue.write(output, case.args[case.output])
        start, cpu_start = time.perf_counter(), time.process_time()
        event = await queue.run(self._kernel, self._args, case.global_size, case.local_size)
        timing = Timing(time.perf_counter() - start, time.process_time() - cpu_start)
        check(case.matches(await queue.read(output)), case.name)
        return timing, event


class PeerLaunch:
    """``device`` is PyOpenCL's."""

    def __init__(self, device: Any, case: Case) -> None:
        import pyopencl as cl

        context = cl.Context([device])

        def argument(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=value)
            return cl.LocalMemory(value.nbytes) if isinstance(value, Local) else value

        program = cl.Program(context, case.source).build(case.options, cache_dir=False)
        self._case, self._queue = case, cl.CommandQueue(context)
        self._kernel = cl.Kernel(program, case.name)
        self._args = [argument(value) for value in case.args]
        self._kernel.set_args(*self._args)

    def run(self) -> Timing:
        """Raise `WrongResultError` unless the result matches the reference."""
        import pyopencl as cl

        case, queue = self._case, self._queue
        output, result = self._args[case.output], np.copy(case.args[case.output])
        cl.enqueue_copy(queue, output, result)
        start, cpu_start = time.perf_counter(), time.process_time()
        cl.enqueue_nd_range_kernel(queue, self._kernel, case.global_size, case.local_size).wait()
        timing = Timing(time.perf_counter() - start, time.process_time() - cpu_start)
        cl.enqueue_copy(queue, result, output)
        check(case.matches(result), f"{case.name} on {queue.device.platform.name}")
        return timing
