"""C text to a loaded library, by the clang and the linker of the ziglang wheel.

The compiler runs in a child process, so it holds no GIL and takes none of the host's memory.
"""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import importlib.util
import os
import platform
import subprocess
import sys
import tempfile
import time
import weakref
from enum import IntEnum
from functools import cache
from pathlib import Path

from vc4rt.cache import digest
from vc4rt.errors import Error, ErrorCode
from vc4rt.qpu import activity, isa
from vc4rt.qpu.claims import OF_CALLER, OWN_MEMORY_BIT
from vc4rt.qpu.launch import LINK_REGISTER
from vc4rt_qpu_sim.fast.outcomes import Fault, Status
from vc4rt_qpu_sim.fast.steps import MOST_STEPS, Slot

NATIVE = Path(__file__).with_name("native")

_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_X86_V2 = {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"}
_X86_V3 = _X86_V2 | {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}
_X86_V4 = _X86_V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
_X86_LEVELS = {"x86-64-v4": _X86_V4, "x86-64-v3": _X86_V3, "x86-64-v2": _X86_V2}
_FLAGS = (
    *("-std=gnu23", "-O2", "-fPIC", "-ffreestanding", "-nostdinc", "-fvisibility=hidden"),
    *("-fno-strict-aliasing", "-fwrapv", "-fno-stack-protector", "-fno-math-errno", "-Wno-psabi"),
    *("-fno-vectorize", "-fno-slp-vectorize", "-fno-asynchronous-unwind-tables"),
    *("-ffp-contract=off", "-fdenormal-fp-math=preserve-sign"),
)
_SECONDS_LIMIT = 300


def available() -> bool:
    """Return whether the fast engine can run on this host."""
    return os.name == "posix" and platform.machine() in _ARCHITECTURES and _zig() is not None


@cache
def _zig() -> Path | None:
    spec = importlib.util.find_spec("ziglang")
    return Path(spec.origin).with_name("zig") if spec and spec.origin else None


@cache
def host_target() -> tuple[str, ...]:
    """Return clang's options for the widest vector instructions that this host has."""
    if platform.machine() != "x86_64":
        return ("-mno-outline-atomics",)
    features: set[str] = set()
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        features.update(next((line for line in lines if line.startswith("flags")), "").split())
    level = next((name for name, needs in _X86_LEVELS.items() if needs <= features), "x86-64")
    return (f"-march={level}", "-mprefer-vector-width=512")


@cache
def _prelude() -> str:
    """Return Python's constants as C, so that each is written once."""
    kinds: list[type[IntEnum]] = [Fault, Status, Slot, isa.Signal, isa.AddOp, isa.MulOp, isa.Cond]
    kinds += [isa.BranchCond, isa.Mux, isa.LoadMode, isa.Read, isa.Write]
    values = {f"{kind.__name__}_{item.name}": item.value for kind in kinds for item in kind}
    for module in (isa, activity):
        values |= {name: value for name, value in vars(module).items() if type(value) is int}
    values |= {"MONOTONIC_CLOCK": time.CLOCK_MONOTONIC, "MOST_STEPS": MOST_STEPS}
    values |= {"LINK_REGISTER": LINK_REGISTER, "OF_CALLER": OF_CALLER, "OWN_BIT": OWN_MEMORY_BIT}
    return "enum {" + ", ".join(f"{name} = {value}" for name, value in values.items()) + "};\n"


@cache
def version() -> str:
    """Return a key for all that decides the machine code, but for the QPU code itself."""
    paths = sorted([*NATIVE.glob("*.[ch]"), *NATIVE.parent.glob("*.py")])
    host = sys.platform, platform.machine(), *host_target()
    return digest(*host, _prelude(), *(path.read_bytes() for path in paths))


def compile_object(
    source: str, target: tuple[str, ...], output: Path, seconds: float = _SECONDS_LIMIT
) -> None:
    """``source`` may include the files of `NATIVE`."""
    arguments = "clang", *_FLAGS, *target, "-I", str(NATIVE), "-x", "c", "-c", "-", "-o"
    run_zig((*arguments, output.name), output, _prelude() + source, seconds)


def compile_library(source: str, seconds: float = _SECONDS_LIMIT) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="vc4rt-") as name:
            library = Path(name, "library")
            compile_object(source, host_target(), library.with_name("qpu.o"), seconds)
            options = "-dynamic", "-fno-compiler-rt", "-fno-ubsan-rt", "-fallow-shlib-undefined"
            run_zig(("build-lib", *options, "qpu.o", "-femit-bin=library"), library)
            return library.read_bytes()
    except subprocess.TimeoutExpired as error:
        raise _unavailable(f"the C compiler took over {error.timeout:g} s") from error
    except OSError as error:
        raise _unavailable(str(error)) from error


def run_zig(
    arguments: tuple[str, ...], output: Path, text: str = "", seconds: float = _SECONDS_LIMIT
) -> None:
    """Run a command that makes ``output``, in that file's folder."""
    output.unlink(missing_ok=True)
    folder = output.parent
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(folder), "ZIG_LOCAL_CACHE_DIR": str(folder)}
    done = subprocess.run(
        [str(_zig()), *arguments],
        input=text.encode(),
        capture_output=True,
        cwd=folder,
        env=os.environ | caches,
        timeout=seconds,
    )
    if done.returncode or not output.exists():  # the status is 0 if the host ignores SIGCHLD
        cause = f"status {done.returncode}" if done.returncode else "the C compiler gave no reason"
        raise _unavailable(done.stderr.decode(errors="replace") or cause)


def load_library(image: bytes) -> ctypes.CDLL:
    """The library is unloaded when the result is collected."""
    # The loader knows a library by its path, so the file keeps its name for as long as that.
    with contextlib.ExitStack() as cleanup:
        try:
            if hasattr(os, "memfd_create"):  # works where no folder may hold programs
                file = cleanup.enter_context(open(os.memfd_create("vc4rt"), "wb"))
                path = f"/proc/self/fd/{file.fileno()}"
                file.write(image)
                file.flush()
            else:
                path = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory()), "library")
                Path(path).write_bytes(image)
            library = ctypes.CDLL(path)
        except OSError as error:
            raise _unavailable(str(error)) from error
        cleanup.callback(_ctypes.dlclose, library._handle)
        weakref.finalize(library, cleanup.pop_all().close).atexit = False
    return library


def _unavailable(cause: str) -> Error:
    message = f"the simulator's fast engine cannot make its machine code: {cause}"
    return Error(ErrorCode.OUT_OF_RESOURCES, message)
