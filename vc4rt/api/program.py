"""A program, from source, IL or a binary, and the steps that build it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal

from vc4rt import queries
from vc4rt.api.arguments import Converter
from vc4rt.api.callbacks import takes_callback
from vc4rt.api.kernel import Kernel
from vc4rt.api.resource import Resource, checked
from vc4rt.constants import BuildStatus
from vc4rt.core import checks
from vc4rt.core.program import ProgramState
from vc4rt.core.session import Session
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import BuildRequest, ProgramInput
from vc4rt.signature import BinaryType

if TYPE_CHECKING:
    from vc4rt.api.context import Context

Source = str | bytes
Step = Literal["build", "compile", "link"]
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

    _queries = queries.PROGRAM
    _state: ProgramState
    _device_count = 1

    def __init__(self, context: Context, state: ProgramState) -> None:
        self.context = context
        self._converters: dict[str, list[Converter]] = {}  # which its kernels share
        super().__init__(state)

    @property
    def build_status(self) -> BuildStatus:
        return self._state.status

    @property
    def binary_type(self) -> BinaryType:
        return self._state.binary_type

    @property
    def options(self) -> str:
        return self._state.options

    @property
    def log(self) -> str:
        return self._state.log

    @property
    def error(self) -> Error | None:
        """Why its last build, compile or link failed."""
        return self._state.error

    @property
    def source(self) -> str:
        return self._state.given_as("source").decode("utf-8", "replace")

    @property
    def il(self) -> bytes:
        return self._state.given_as("il")

    @property
    def binary(self) -> bytes:
        """What `Context.load` takes. Empty until there is one."""
        return self._state.binary or self._state.given_as("binary")

    @property
    def kernel_names(self) -> tuple[str, ...]:
        if self.build_status != BuildStatus.SUCCESS or self.binary_type != BinaryType.EXECUTABLE:
            raise Error(ErrorCode.INVALID_PROGRAM_EXECUTABLE, f"{self} has not been built")
        return tuple(self._state.signatures)

    def get_build_info(self, query: str | int) -> Any:
        self._state.check_exists()
        return queries.PROGRAM_BUILD.answer(query, self)

    def kernel(self, name: str) -> Kernel:
        """Make a new kernel object, with arguments of its own."""
        self._state.check()
        if not isinstance(name, str):
            raise checks.wrong_type("name", "a str", name)
        if (signature := self._state.signatures.get(name)) is None:
            message = (
                f"{self} has no kernel {name!r}; it has {', '.join(self.kernel_names) or 'none'}"
            )
            raise Error(ErrorCode.INVALID_KERNEL_NAME, message)
        if (converters := self._converters.get(name)) is None:
            converters = self._converters[name] = [
                Converter(name, *parameter) for parameter in enumerate(signature.parameters)
            ]
        return Kernel(self, self._state.make_kernel(signature), converters)

    def kernels(self) -> list[Kernel]:
        self._state.check()
        return [self.kernel(name) for name in self.kernel_names]

    @takes_callback("callback")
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

    @takes_callback("callback")
    async def compile(
        self,
        options: str = "",
        *,
        headers: Headers | None = None,
        callback: BuildCallback | None = None,
    ) -> None:
        """Make an object for `Context.link`. ``headers`` maps names of includes to their text."""
        inputs = self._inputs()
        if inputs[0].form == "binary" and self._state.given_type != BinaryType.INTERMEDIATE:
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

    @property
    def _devices(self) -> tuple[object]:
        return (self.context.device,)

    def _inputs(self) -> tuple[ProgramInput]:
        self._state.check()
        if self._state.given is None:
            raise Error(ErrorCode.INVALID_OPERATION, f"{self} comes from a link, and has no source")
        return (self._state.given,)

    async def _step(
        self,
        step: Step,
        inputs: Sequence[ProgramInput],
        options: str,
        headers: Headers | None,
        callback: BuildCallback | None,
    ) -> None:
        request = checked_request(self._state.session, step, inputs, options, headers, callback)
        self._converters = {}
        await self._state.build(request, callback)


def checked_request(
    session: Session,
    step: Step,
    inputs: Sequence[ProgramInput],
    options: str,
    headers: Headers | None,
    callback: BuildCallback | None,
) -> BuildRequest:
    if callback is not None:
        checks.function(callback, "callback")
    if not isinstance(options, str):
        raise checks.wrong_type("options", "a str", options, _BAD_OPTIONS[step])
    if not isinstance(headers, Mapping | None):
        raise checks.wrong_type("headers", "a mapping of names to texts", headers)
    texts = {name: _header(session, name, header) for name, header in (headers or {}).items()}
    return BuildRequest(step, tuple(inputs), options, texts, inspected=session.inspects)


def _header(session: Session, name: str, header: Source | Program) -> bytes:
    if not isinstance(name, str):
        raise checks.wrong_type("the name of a header", "a str", name)
    if isinstance(header, Program):
        return checked(header, ProgramState, f"header {name!r}", session).given_as("source")
    return program_bytes(header, f"header {name!r}")


_BAD_OPTIONS = {
    "build": ErrorCode.INVALID_BUILD_OPTIONS,
    "compile": ErrorCode.INVALID_COMPILER_OPTIONS,
    "link": ErrorCode.INVALID_LINKER_OPTIONS,
}
