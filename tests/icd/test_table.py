"""The table against Khronos's headers, which it was not generated from."""

import re

from vc4rt.api.unsupported import REFUSALS
from vc4rt.icd import calls
from vc4rt.icd.calls.registry import FUNCTIONS
from vc4rt.icd.table import C_TYPES, DISPATCH, ENTRIES

BITS = r"cl_(device_type|command_queue_properties|\w*_flags)\b"
HANDLE = r"cl_(platform_id|device_id|context|command_queue|mem|program|kernel|event|sampler)\b"


def c_type(parameter):
    for pattern, found in [
        (rf"\*|\[|{HANDLE}", "void *"),
        ("size_t", "size_t"),
        (BITS, "uint64_t"),
        (r"cl_int\b", "int32_t"),
    ]:
        if re.search(pattern, parameter):
            return found
    return "uint32_t"


def test_slots_are_in_the_loaders_order(headers):
    struct = (headers / "cl_icd.h").read_text().partition("struct _cl_icd_dispatch {")[2]
    slots = list(dict.fromkeys(re.findall(r"\b(cl[A-Z]\w+)(?<!_tag);", struct)))
    assert len(slots) > 140
    assert [entry.name for entry in DISPATCH][: len(slots)] == slots[: len(DISPATCH)]


def test_signatures_are_those_of_the_header(headers):
    text = re.sub(r"/\*.*?\*/", "", (headers / "cl.h").read_text(), flags=re.DOTALL)
    text = re.sub(r"\(\s*CL_CALLBACK[^)]*\)\s*\([^)]*\)", "*", text)
    declared = dict(re.findall(r"CL_API_CALL\s+(cl\w+)\s*\(([^)]*)\)", text))
    compared = 0
    for entry in DISPATCH:
        if (parameters := declared.get(entry.name, "void")) == "void":
            continue
        theirs = [c_type(parameter) for parameter in parameters.split(",")]
        ours = [found for kind in entry.kinds for found in C_TYPES[kind]]
        assert (entry.returns == "object") == parameters.strip().endswith("errcode_ret"), entry
        if entry.returns == "object":
            ours.append("void *")
        elif entry.name not in FUNCTIONS:
            theirs = theirs[: len(ours)]
        assert ours == theirs, entry
        compared += 1
    assert compared > 100


def test_every_function_and_refusal_has_an_entry():
    assert {*calls.FUNCTIONS, *REFUSALS} <= {entry.name for entry in ENTRIES}
