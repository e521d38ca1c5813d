"""A program, from source, IL or a binary, and the steps that build it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal

import trio

from vc4rt import checks, log, queries
from vc4rt.arguments import Slot
from vc4rt.constants import BuildStatus
from vc4rt.errors import BuildError, CommandCancelledError, Error, ErrorCode, fresh
from vc4rt.kernel import Kernel
from vc4rt.plugins.contracts import BuildRequest, BuiltProgram, ProgramInput
from vc4rt.resource import Resource
from vc4rt.signature import BinaryType, Signature

if TYPE_CHECKING:
    from vc4rt.context import Context

Source = str | bytes
Headers = Mapping[str, "Source | Program"]
BuildCallback = Callable[["Program"], object]


def program_bytes(data: object, name: str) -> bytes:
    if isinstance(data, str):
        return data.encode("utf-8", "replace")
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if isinstance(data, PurePath):
        message = f"{name} must be the file's contents, not its path: use its .read_bytes()"
        raise Error(ErrorCode.INVALID_VALUE, message)
    raise checks.wrong_type(name, "str or bytes", data)


class Program(Resource):
    """Source, IL or a binary, and what has been built from it."""

    _c_type = "cl_program"
    _invalid = ErrorCode.INVALID_PROGRAM
    _queries = queries.PROGRAM

    def __init__(
        self, context: Context, given: ProgramInput | None, binary_type: BinaryType
    ) -> None:
        self.context = context
        self.build_status = BuildStatus.NONE
        self.binary_type = binary_type
        self.options = ""
        self.log = ""
        self.error: Error | None = None  # why its last build, compile or link failed
        self._given = given  # None for the result of a link
        self._given_type = binary_type
        # The last is the current one. Launches of released kernels may still need the others.
        self._builds: list[BuiltProgram] = []
        self._binary: bytes | None = None
        self._signatures: Mapping[str, Signature] = {}
        self._slots: dict[str, list[Slot]] = {}
        super().__init__(context._session, context)

    @property
    def source(self) -> str:
        return self._given_as("source").decode("utf-8", "replace")

    @property
    def il(self) -> bytes:
        return self._given_as("il")

    @property
    def binary(self) -> bytes:
        """What `Context.load` takes. Empty until there is one."""
        return self._binary or self._given_as("binary")

    @property
    def kernel_names(self) -> tuple[str, ...]:
        if self.build_status != BuildStatus.SUCCESS or self.binary_type != BinaryType.EXECUTABLE:
            raise Error(ErrorCode.INVALID_PROGRAM_EXECUTABLE, f"{self} has not been built")
        return tuple(self._signatures)

    def get_build_info(self, query: str | int) -> Any:
        self._check_exists()
        return queries.PROGRAM_BUILD.answer(query, self)

    def kernel(self, name: str) -> Kernel:
        """Make a new kernel object, with arguments of its own."""
        self._check()
        if not isinstance(name, str):
            raise checks.wrong_type("name", "a str", name)
        if (signature := self._signatures.get(name)) is None:
            message = (
                f"{self} has no kernel {name!r}; it has {', '.join(self.kernel_names) or 'none'}"
            )
            raise Error(ErrorCode.INVALID_KERNEL_NAME, message)
        if (slots := self._slots.get(name)) is None:
            slots = self._slots[name] = [Slot(name, *p) for p in enumerate(signature.parameters)]
        return Kernel(self, self._builds[-1], signature, slots)

    def kernels(self) -> list[Kernel]:
        self._check()
        return [self.kernel(name) for name in self.kernel_names]

    async def build(
        self,
        options: str = "",
        *,
        headers: Headers | None = None,
        callback: BuildCallback | None = None,
    ) -> None:
        """Make an executable, or raise `BuildError`.

        With a callback, return at once and call it with the program on success and on failure.
        """
        await self._step("build", self._inputs(), options, headers, callback)

    async def compile(
        self,
        options: str = "",
        *,
        headers: Headers | None = None,
        callback: BuildCallback | None = None,
    ) -> None:
        """Make an object for `Context.link`. ``headers`` maps names of includes to their text."""
        inputs = self._inputs()
        if inputs[0].form == "binary" and self._given_type != BinaryType.INTERMEDIATE:
            raise Error(ErrorCode.INVALID_OPERATION, f"{self} has no source to compile")
        await self._step("compile", inputs, options, headers, callback)

    @property
    def _binaries(self) -> tuple[bytes]:
        return (self.binary,)

    @property
    def _binary_sizes(self) -> tuple[int]:
        return (len(self.binary),)

    @property
    def _kernel_count(self) -> int:
        return len(self.kernel_names)

    @property
    def _kernel_list(self) -> str:
        return ";".join(self.kernel_names)

    def _given_as(self, form: str) -> bytes:
        return self._given.data if self._given and self._given.form == form else b""

    def _inputs(self) -> tuple[ProgramInput]:
        self._check()
        if self._given is None:
            raise Error(ErrorCode.INVALID_OPERATION, f"{self} comes from a link, and has no source")
        return (self._given,)

    def _header(self, name: str, header: Source | Program) -> bytes:
        if not isinstance(name, str):
            raise checks.wrong_type("the name of a header", "a str", name)
        if isinstance(header, Program):
            return Program._checked(header, f"header {name!r}", self._session)._given_as("source")
        return program_bytes(header, f"header {name!r}")

    async def _step(
        self,
        step: Literal["build", "compile", "link"],
        inputs: Sequence[ProgramInput],
        options: str,
        headers: Headers | None,
        callback: BuildCallback | None,
    ) -> None:
        if callback is not None:
            checks.function(callback, "callback")
        if not isinstance(options, str):
            raise checks.wrong_type("options", "a str", options, _BAD_OPTIONS[step])
        if not isinstance(headers, Mapping | None):
            raise checks.wrong_type("headers", "a mapping of names to texts", headers)
        texts = {name: self._header(name, header) for name, header in (headers or {}).items()}
        self._session.check_device()
        if self.build_status == BuildStatus.IN_PROGRESS:
            raise Error(ErrorCode.INVALID_OPERATION, f"{self} is being built")
        if self._holds and any(
            o._owner is self and o.reference_count for o in self._session.live()
        ):
            message = f"{self} has kernels; release them to build it again"
            raise Error(ErrorCode.INVALID_OPERATION, message)
        request = BuildRequest(step, tuple(inputs), options, texts)
        if not self._holds:
            self._destroy()
        self._binary, self._signatures, self._slots = None, {}, {}
        self.binary_type, self.options, self.log, self.error = self._given_type, options, "", None
        self.build_status = BuildStatus.IN_PROGRESS
        self._holds += 1
        self.context._running_builds.add(request.cancelled)
        if callback is None:
            await self._run(request)
        else:
            self._session.system.callbacks.call_soon(lambda: self._run_and_call(request, callback))
            await trio.lowlevel.checkpoint()

    async def _run_and_call(self, request: BuildRequest, callback: BuildCallback) -> None:
        with suppress(Error):  # `error` tells of it
            await self._run(request)
        if inspect.isawaitable(rest := callback(self)):
            await rest

    async def _run(self, request: BuildRequest) -> None:
        session = self._session
        fields = {"context": session.system.id, "program": self.id, "step": request.step}
        log.debug("build_started", **fields, options=request.options)
        began = session.system.now()
        try:
            async with self.context._build_slots:
                built = await session.system.offload(
                    lambda: self._call_backend(request), lambda late: late.free()
                )
            self._builds.append(built)
            session.check(self._invalid)
        except BaseException as error:
            request.cancelled.set()
            self.build_status = BuildStatus.ERROR if isinstance(error, Error) else BuildStatus.NONE
            if isinstance(error, Error):
                self.error = fresh(error)
                self.log = error.log if isinstance(error, BuildError) else error.message
                log.warning("build_failed", **fields, error=str(error))
            if isinstance(error, BuildError):  # show the compiler's words in place of our frames
                error.__traceback__ = None
                if error.log != error.message:
                    error.add_note(error.log.rstrip())
            raise
        else:
            self.build_status = BuildStatus.SUCCESS
            self.binary_type, self.log = built.binary_type, built.log
            self._binary, self._signatures = built.binary, built.kernels
            log.info("build_ended", **fields, seconds=(session.system.now() - began) / 1e9)
        finally:
            self.context._running_builds.discard(request.cancelled)
            self._let_go()

    def _call_backend(self, request: BuildRequest) -> BuiltProgram:
        if request.cancelled.is_set():
            raise CommandCancelledError(ErrorCode.INVALID_OPERATION, "the build was cancelled")
        built: BuiltProgram | None = self._session.hook.vc4rt_build(
            device=self._session.opened, request=request
        )
        if built is None:
            raise Error(ErrorCode.COMPILER_NOT_AVAILABLE, "the backend builds no programs")
        _ = built.binary  # a backend may make it on first use, which must be off the loop
        return built

    def _destroy(self) -> None:
        while self._builds:
            self._session.system.notify(self._builds.pop().free)


_BAD_OPTIONS = {
    "build": ErrorCode.INVALID_BUILD_OPTIONS,
    "compile": ErrorCode.INVALID_COMPILER_OPTIONS,
    "link": ErrorCode.INVALID_LINKER_OPTIONS,
}
