"""docs/reference/opencl.md, the implementation and Khronos's headers agree."""

import re
from itertools import chain
from operator import attrgetter
from pathlib import Path

import pytest

import vc4rt
from tests.runtime.rig import raises
from vc4rt import queries
from vc4rt.api.unsupported import REFUSALS

HERE = Path(__file__).parent
PAGE = (HERE.parents[1] / "docs/reference/opencl.md").read_text(encoding="utf-8")
ROWS = [
    (re.findall("`(.*?)`", calls), re.findall("`(.*?)`", forms), status)
    for calls, forms, status in re.findall(r"^\| (`cl.*?) \| (.*?) \| (.*?) \|$", PAGE, re.M)
]
CALLS = {call for calls, _, _ in ROWS for call in calls}
HEADERS = Path("/usr/include/CL")


@pytest.fixture(scope="module")
def headers(require):
    require(present=HEADERS.is_dir(), what="the OpenCL headers")
    return {path.name: path.read_text(encoding="utf-8") for path in HEADERS.glob("*.h")}


@pytest.mark.parametrize(("calls", "forms", "status"), ROWS, ids=[row[0][0] for row in ROWS])
def test_each_call_has_its_python_form_and_its_status(calls, forms, status):
    members = [attrgetter(form)(vc4rt) for form in forms]
    if status.startswith("refused"):
        code = status.split("`")[1]
        assert {REFUSALS[call][0].name for call in calls} == {code}
        for member in members:
            with raises(code):
                member(None)
    else:
        assert not REFUSALS.keys() & calls and (members or status == "works in C")
        assert not any(getattr(member, "__name__", "") == "refuse" for member in members)


def test_each_rule_has_a_test():
    tests = "".join(path.read_text(encoding="utf-8") for path in HERE.glob("test_*.py"))
    tested = {f"{kind.upper()}-{n}" for kind, n in re.findall(r"def test_([io])(\d+)_", tests)}
    assert set(re.findall(r"^\| ([IO]-\d+) ", PAGE, re.M)) == tested and len(tested) == 31 + 13


def test_the_table_has_every_call_of_opencl_1_2(headers):
    declared = re.findall(r"^(cl\w+)\([^;]*SUFFIX__VERSION_1_(\w+);", headers["cl.h"], re.M)
    current = {call for call, version in declared if version != "0_DEPRECATED"}
    assert current - CALLS == set() and len(current) > 80
    assert REFUSALS.keys() <= CALLS


@pytest.fixture(scope="module")
def constants(headers):
    found = re.findall(r"#define (CL_\w+) +(0x[0-9A-Fa-f]+|-\d+)\b", "".join(headers.values()))
    return {name: int(number, 0) for name, number in found}


def test_the_error_codes_are_the_headers(constants):
    assert all(constants[f"CL_{code.name}"] == code for code in vc4rt.ErrorCode)


def test_the_queries_have_the_headers_numbers(constants):
    names = {}
    for name, number in constants.items():
        names.setdefault(number, []).append(name)
    tables = [table for table in vars(queries).values() if isinstance(table, queries.Table)]
    for query in chain(*tables):
        if query.number in names or query not in queries.DEVICE_EXTENSIONS:  # they lack a few
            assert any(name.endswith(f"_{query.name}") for name in names[query.number]), query
