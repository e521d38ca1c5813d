"""The compiler's face: steps, includes, the cache and the child process."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from vc4rt import compiler
from vc4rt.compiler import driver, process
from vc4rt.compiler.frontend import source_to_ir
from vc4rt.errors import BuildError, ErrorCode
from vc4rt.plugins.contracts import BuildRequest, ProgramInput
from vc4rt.profiles import DEFAULT, VC4CL
from vc4rt.qpu import binary
from vc4rt.signature import BinaryType

TOUR = Path(__file__).with_name("tour.cl").read_text()
USES_VALUE = '#include "value.h"\nkernel void k(global int *x) { *x = VALUE; }'
# A trillion tokens for the preprocessor to add up.
ENDLESS = "\n".join(
    [
        "#define A0 1",
        *(f"#define A{i + 1} A{i} + A{i}" for i in range(40)),
        "#if A40\n#endif",
    ]
)


def build(source, step="compile", options="", profile=DEFAULT, name="program.cl", **rest):
    data = source if isinstance(source, bytes) else source.encode()
    inputs = (ProgramInput("source", data, name),)
    return compiler.build(BuildRequest(step, inputs, options, **rest), profile)


def link(*outputs, options=""):
    inputs = tuple(ProgramInput("binary", output.binary) for output in outputs)
    return compiler.build(BuildRequest("link", inputs, options), DEFAULT)


def kind(output):
    return compiler.identify(ProgramInput("binary", output.binary))


@pytest.fixture
def children(monkeypatch):
    """The jobs that the cache did not answer."""
    jobs = []

    def run(job, cancelled):
        jobs.append(job)
        return process.run_in_child(job, cancelled)

    monkeypatch.setattr(driver, "run_in_child", run)
    return jobs


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VC4RT_CACHE_DIR", str(tmp_path / "cache"))


def test_objects_and_libraries_link_to_an_executable():
    main = build("int f(int); kernel void k(global int *x) { *x = f(*x); }")
    helper = build("static int g(int a) { return a + 1; } int f(int a) { return g(a); }")
    library = link(helper, options="-create-library")
    assert (kind(main), kind(library)) == (BinaryType.COMPILED_OBJECT, BinaryType.LIBRARY)
    assert [each.signature.name for each in binary.load(link(main, library).binary).kernels] == [
        "k"
    ]
    for inputs, words in (
        ((main,), "undefined function 'f'"),
        ((helper, helper), "multiply defined"),
    ):
        with pytest.raises(BuildError, match=words) as caught:
            link(*inputs)
        assert caught.value.code == ErrorCode.LINK_PROGRAM_FAILURE


def test_a_call_that_does_not_fit_the_linked_function_is_an_error():
    main = build("float f(int, int); kernel void k(global float *x) { *x = f(1, 2); }")
    with pytest.raises(BuildError, match="'f' is called"):
        link(main, build("int f(int a) { return a; }"))


@pytest.mark.parametrize(
    ("step", "code"),
    [("build", ErrorCode.BUILD_PROGRAM_FAILURE), ("compile", ErrorCode.COMPILE_PROGRAM_FAILURE)],
)
def test_a_failure_has_the_steps_code_and_the_files_name(step, code):
    with pytest.raises(BuildError) as caught:
        build("#warning first\nkernel void k() { oops }", step, name='my "café".cl')
    assert caught.value.code == code
    assert caught.value.message.startswith('my "café".cl:2:19: error: use of undeclared')
    assert "warning: first" in caught.value.log


def test_a_bom_crlf_and_accents_change_nothing():
    source = "// café\n#define TWO \\\n 2\nkernel void k(global int *x) { *x = TWO; }\n"
    saved = b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode("latin-1")
    assert build(saved, "build") == build(source, "build")


def test_embedded_headers_come_before_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("value.h").write_text("#error from the disk")
    headers = {"value.h": b'#include "sub/inner.h"', "sub/inner.h": b"#warning hi\n#define VALUE 1"}
    assert "\nsub/inner.h:1:2: warning: hi" in build(USES_VALUE, options="-I.", headers=headers).log


@pytest.mark.parametrize("name", ["../" * 40 + "{tmp}/outside.h", "{tmp}/outside.h", ""])
def test_a_header_name_cannot_leave_its_directory(name, tmp_path):
    with pytest.raises(BuildError, match="bad header name"):
        build("", headers={name.format(tmp=tmp_path): b"text"})
    assert not list(tmp_path.iterdir())


def test_the_cache_follows_included_files(tmp_path, children, empty_cache):
    first, second = tmp_path / "dir one", tmp_path / "dïr two"
    first.mkdir()
    second.mkdir()

    def log():
        return build(USES_VALUE, options=f'-I "{first}" -I "{second}"').log

    (second / "value.h").write_text("#warning old\n#define VALUE 1")
    assert "warning: old" in log()
    assert "warning: old" in log()
    assert len(children) == 1
    (second / "value.h").write_text("#warning new\n#define VALUE 1")
    assert "warning: new" in log()
    (first / "value.h").write_text("#warning shadow\n#define VALUE 1")
    assert "warning: shadow" in log()


def test_the_cache_tells_options_and_profiles_apart(children, empty_cache):
    for _ in range(2):
        build("kernel void k() {}")
        build("kernel void k() {}", options="-DA")
        build("kernel void k() {}", profile=VC4CL)
    assert len(children) == 3


def test_a_program_that_looks_for_files_is_not_cached(children):
    for _ in range(2):
        build('#if __has_include("later.h")\n#endif')
    assert len(children) == 2


def test_a_waiting_child_builds_what_a_new_one_would(empty_cache):
    compiler.unload()
    first = build(TOUR, "build")
    (child,) = process._idle
    with pytest.raises(BuildError):
        build("oops")
    assert build(TOUR + "\n", "build") == first
    assert process._idle == [child]
    compiler.unload()
    assert child.process.returncode is not None


def test_a_waiting_child_that_has_left_is_replaced(empty_cache):
    build("kernel void first() {}")
    for child in process._idle:
        child.process.kill()
    assert kind(build("kernel void second() {}")) is BinaryType.COMPILED_OBJECT


def test_includes_follow_the_working_directory(tmp_path, monkeypatch):
    for name in "one", "two":
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        Path("value.h").write_text(f"#warning {name}\n#define VALUE 1")
        assert f"warning: {name}" in build(USES_VALUE).log


def test_control_flow_may_nest_deeper_than_pythons_own_limit():
    steps = "".join(f"if (x[{i + 1}] == {i}) return;" for i in range(400))
    output = build(f"kernel void k(global int *x) {{ {steps} *x = 1; }}", "build")
    assert kind(output) is BinaryType.EXECUTABLE


def test_the_size_limit():
    with pytest.raises(BuildError, match="limit is 32 MiB"):
        build(b" " * (driver.MAX_INPUT_BYTES + 1))


def test_the_time_limit(monkeypatch):
    monkeypatch.setattr(process, "MAX_SECONDS", 0.3)
    with pytest.raises(BuildError, match=r"time limit of 0\.3 s"):
        build(ENDLESS)


def test_the_memory_limit(monkeypatch):
    monkeypatch.setattr(process, "MAX_MEMORY_BYTES", 128 << 20)
    with pytest.raises(BuildError, match="memory limit of 128 MiB"):
        build("constant char big[1 << 29] = {[(1 << 29) - 1] = 1};")


def test_nesting_that_overflows_clangs_stack_is_a_build_error():
    with pytest.raises(BuildError):
        build(f"kernel void k(global int *x) {{ *x = {'~' * 500_000}1; }}")


def clangs(scratch):
    """The clang processes that work in this directory."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] * (os.fsencode(scratch) in path.read_bytes())
    return found


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_cancelling_ends_clang_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    cancelled = threading.Event()
    watcher = threading.Thread(
        target=lambda: (eventually(lambda: clangs(tmp_path)), cancelled.set())
    )
    watcher.start()
    with pytest.raises(BuildError, match="cancelled"):
        build(ENDLESS, cancelled=cancelled)
    watcher.join()
    eventually(lambda: not clangs(tmp_path))
    assert not list(tmp_path.iterdir())


def test_the_compiler_does_not_outlive_a_killed_host(tmp_path):
    script = "from tests.frontend.test_build import *; build(ENDLESS)"
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", script], env=environment, cwd=root) as host:
        try:
            eventually(lambda: clangs(tmp_path))
        finally:
            host.kill()
    eventually(lambda: not clangs(tmp_path))
    assert not list(tmp_path.iterdir())


def test_without_the_tools_the_face_imports_and_says_so():
    script = """if True:
        import sys
        sys.modules["llvmlite"] = sys.modules["ziglang"] = None
        from tests.frontend.test_build import BuildError, build, compiler
        try:
            build("")
        except BuildError as error:
            print(compiler.available(), error.code.name)
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert output.split() == [b"False", b"COMPILER_NOT_AVAILABLE"]


def doubling(first, use, times=30):
    steps = (f"#define A{i + 1} A{i} A{i}" for i in range(times))
    return "\n".join([f"#define A0 {first}", *steps, f"kernel void k(global int *x) {{ {use} }}"])


@pytest.mark.parametrize(
    "source",
    [
        doubling("*x += 1;", "A30"),
        doubling("", "A40", 40),
        "#define F(a) a a\nkernel void k(global int *x) { " + "F(" * 30 + "++*x;" + ")" * 30 + "}",
    ],
    ids=["statements", "nothing", "arguments"],
)
def test_macros_that_explode_are_refused(source):
    with pytest.raises(BuildError, match=r"macros.* limit of"):
        build(source)


def test_a_slow_program_with_modest_macros_builds(monkeypatch):
    monkeypatch.setattr("vc4rt.compiler.frontend.clang._SLOW_SECONDS", 0)
    assert "store i32 1024" in source_to_ir(doubling("+ 1", "*x = A10;"))


@pytest.mark.parametrize(
    "loop",
    [
        "#pragma unroll 1000000\nfor (int i = 0; i < *x; i++)",
        "#pragma clang loop unroll(full)\nfor (int i = 0; i < 900000; i++)",
        "#pragma unroll 999\nfor (int j = 0; j < *x; j++)\n"
        "__attribute__((opencl_unroll_hint(999))) for (int i = 0; i < 999; i++)",
    ],
)
def test_a_huge_unroll_is_refused(loop):
    with pytest.raises(BuildError, match=r"cl:3:\d+: error: '#pragma unroll' asks for"):
        build(f"kernel void k(global int *x) {{\n{loop} x[i] *= 3; }}", "build")


def test_an_error_keeps_its_message_where_sigchld_is_ignored():
    script = """if True:
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        from tests.frontend.test_build import BuildError, build
        try:
            build("oops")
        except BuildError as error:
            print(error.message)
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert b"program.cl:1:1: error: unknown type name 'oops'" in output
