"""A program's builds, and the kernels that are made from them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import trio

from vc4rt import log
from vc4rt.constants import BuildStatus
from vc4rt.core.context import ContextState
from vc4rt.core.lifetime import State
from vc4rt.errors import BuildError, CommandCancelledError, Error, ErrorCode, copy_of
from vc4rt.plugins.contracts import BuildRequest, BuiltProgram, ProgramInput
from vc4rt.signature import BinaryType, Signature


class ProgramState(State):
    noun = "program"
    c_type = "cl_program"
    invalid = ErrorCode.INVALID_PROGRAM

    def __init__(
        self, context: ContextState, given: ProgramInput | None, binary_type: BinaryType
    ) -> None:
        super().__init__(context.registry, context)
        self.given = given  # None for the result of a link
        self.given_type = self.binary_type = binary_type
        self.status = BuildStatus.NONE
        self.options = self.log = ""
        self.error: Error | None = None
        self.binary: bytes | None = None
        self.signatures: Mapping[str, Signature] = {}
        self.kernels: set[KernelState] = set()
        self._context = context
        # The last is the current one. Launches of released kernels may still need the others.
        self._builds: list[BuiltProgram] = []

    def given_as(self, form: str) -> bytes:
        return self.given.data if self.given and self.given.form == form else b""

    def make_kernel(self, signature: Signature) -> KernelState:
        self.kernels.add(kernel := KernelState(self, self._builds[-1], signature))
        return kernel

    async def build(self, request: BuildRequest, callback: Callable[[Any], object] | None) -> None:
        """Build, compile or link. With a callback, only begin to."""
        self.session.check_device()
        if self.status == BuildStatus.IN_PROGRESS:
            raise Error(ErrorCode.INVALID_OPERATION, f"{self} is being built")
        self.registry.reap()
        if any(kernel.reference_count and kernel.handle() for kernel in self.kernels):
            message = f"{self} has kernels; release them to build it again"
            raise Error(ErrorCode.INVALID_OPERATION, message)
        if not self.holds:
            self._destroy()
        self.binary, self.binary_type, self.signatures = None, self.given_type, {}
        self.options, self.log, self.error = request.options, "", None
        self.status = BuildStatus.IN_PROGRESS
        self.hold()
        self._context.build_started(request)
        if callback is None:
            await self._run(request)
        else:
            handle = self.handle()
            self.session.callbacks.call_soon(lambda: self._run_and_call(request, callback, handle))
            await trio.lowlevel.checkpoint()

    async def _run_and_call(
        self, request: BuildRequest, callback: Callable[[Any], object], handle: object
    ) -> None:
        with suppress(Error):  # `error` tells of it
            await self._run(request)
        if inspect.isawaitable(rest := callback(handle)):
            await rest

    async def _run(self, request: BuildRequest) -> None:
        session = self.session
        fields = {"context": session.system.id, "program": self.id, "step": request.step}
        log.debug("build_started", **fields, options=request.options)
        began = session.system.now()
        try:
            async with self._context.build_slots:
                built = await session.call_backend(
                    f"the {request.step}", lambda: self._build(request), lambda late: late.free()
                )
            self._builds.append(built)
            session.check(self.invalid)
        except BaseException as error:
            request.cancelled.set()
            self.status = BuildStatus.ERROR if isinstance(error, Error) else BuildStatus.NONE
            if isinstance(error, Error):
                self.error = copy_of(error)
                self.log = error.log if isinstance(error, BuildError) else error.message
                log.warning("build_failed", **fields, error=str(error))
            if isinstance(error, BuildError):  # show the compiler's words in place of our frames
                error.__traceback__ = None
                if error.log != error.message:
                    error.add_note(error.log.rstrip())
            raise
        else:
            self.status = BuildStatus.SUCCESS
            self.binary_type, self.log = built.binary_type, built.log
            self.binary, self.signatures = built.binary, built.kernels
            log.info("build_ended", **fields, seconds=(session.system.now() - began) / 1e9)
        finally:
            self._context.build_ended(request)
            self.let_go()

    def _build(self, request: BuildRequest) -> BuiltProgram:
        if request.cancelled.is_set():
            raise CommandCancelledError(ErrorCode.INVALID_OPERATION, "the build was cancelled")
        built: BuiltProgram | None = self.session.hook.vc4rt_build(
            device=self.session.opened, request=request
        )
        if built is None:
            raise Error(ErrorCode.COMPILER_NOT_AVAILABLE, "the backend builds no programs")
        _ = built.binary  # a backend may make it on first use, which must be off the loop
        return built

    def _destroy(self) -> None:
        while self._builds:
            self.session.system.notify(self._builds.pop().free)


class KernelState(State):
    noun = "kernel"
    c_type = "cl_kernel"
    invalid = ErrorCode.INVALID_KERNEL
    urgent = False

    def __init__(self, program: ProgramState, built: BuiltProgram, signature: Signature) -> None:
        super().__init__(program.registry, program)
        self.built, self.signature = built, signature
        limit: int = self.session.limits["MAX_WORK_GROUP_SIZE"]
        self.max_work_group_size = min(signature.max_work_group_size, limit)
        self._program = program

    def __str__(self) -> str:
        return f"kernel {self.signature.name}"

    def _destroy(self) -> None:
        self._program.kernels.discard(self)
