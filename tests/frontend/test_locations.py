"""Each instruction knows its file, its line and the calls through which it was inlined."""

from vc4rt.compiler.frontend import source_to_ir
from vc4rt.compiler.llvm.parser import parse

SOURCE = """#line 40 "helper.h"
float root(float a) { return sqrt(a); }
#line 1 "main.cl"
kernel void k(global float *x) {
    if (x[2] > 0) { x[0] = root(x[1]); }
}"""


def chain_of(wanted):
    (kernel,) = parse(source_to_ir(SOURCE)).kernels
    location = next(made for made in kernel.instructions() if wanted(made)).location
    return location, [(at.file, at.line, at.function, at.builtin) for at in location.chain()]


def test_the_kernels_own_code_has_no_caller():
    location, chain = chain_of(lambda made: made.opcode == "store")
    assert chain == [("main.cl", 2, "k", False)]
    assert str(location) == "main.cl:2:26"


def test_a_built_in_is_named_and_leads_back_to_the_kernel():
    location, chain = chain_of(lambda made: made.detail == "__vc4_rsqrt")
    assert chain == [
        ("<built-in>", 0, "sqrt", True),
        ("helper.h", 40, "root", False),
        ("main.cl", 2, "k", False),
    ]
    assert str(location) == "helper.h:40:30"
