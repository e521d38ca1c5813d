"""Integer operations that the QPU lacks, on edge values and seeded random ones."""

import itertools
import random
import zlib

import numpy as np
import pytest

from tests.backend.expressions import TYPES, divide
from tests.backend.rig import run

each_type = pytest.mark.parametrize("type_", TYPES, ids=lambda type_: type_.name)


def operands(type_, count=1500):
    rng = random.Random(type_.name)
    edges = [0, 1, 2, 3, -1, -2, *type_.limits, type_.limits[1] - 1, 1 << 24, (1 << 24) - 1]
    spread = [
        [rng.getrandbits(rng.randint(1, type_.bits)) * rng.choice([1, -1]) for _ in "ab"]
        for _ in range(count)
    ]
    pairs = [*itertools.product(edges, edges), *spread, *((a * b, b) for a, b in spread[:200])]
    return [(type_.wrap(a), type_.wrap(b)) for a, b in pairs]


def evaluate(type_, pairs, expressions):
    body = "".join(f"*out++ = {expression};" for expression in expressions)
    source = f"""
        kernel void k(global {type_.name} *in, global {type_.name} *out) {{
            int i = get_global_id(0);
            {type_.name} a = in[2 * i], b = in[2 * i + 1];
            out += i * {len(expressions)};
            {body}
        }}"""
    out = np.zeros((len(pairs), len(expressions)), type_.dtype)
    return run(source, [np.array(pairs, type_.dtype), out], len(pairs), engine="fast")[1].tolist()


@each_type
def test_division(type_):
    pairs = [(a, b) for a, b in operands(type_) if b and (a, b) != (type_.limits[0], -1)]
    assert evaluate(type_, pairs, ["a / b", "a % b"]) == [divide(a, b) for a, b in pairs]


def test_division_is_exact_whatever_the_error_of_the_sfu():
    pairs = np.array([(a, b) for a, b in operands(TYPES[5], 300) if b], np.uint32)
    source = """kernel void k(global uint2 *p) {
        uint2 v = p[get_global_id(0)];
        p[get_global_id(0)] = (uint2)(v.x / v.y, v.x % v.y);
    }"""
    (result,) = run(source, [pairs], len(pairs))
    assert (np.divmod(*pairs.T) == result.T).all()


@each_type
def test_division_by_constants(type_):
    divisors = [3, 7, 10, 64, 100, type_.limits[1], *([-5, -8] if type_.signed else [])]
    expressions = [f"a {op} ({type_.name})({n}L)" for n in divisors for op in "/%"]
    pairs = operands(type_, 400)
    expected = [[x for n in divisors for x in divide(a, n)] for a, _ in pairs]
    assert evaluate(type_, pairs, expressions) == expected


@each_type
def test_products_shifts_and_carries(type_):
    w, top, pairs = type_.wide, type_.bits - 1, operands(type_, 400)
    cases = {
        f"({w})a * ({w})b": lambda a, b: a * b,
        f"({w})a * 0x01000193u": lambda a, b: a * 0x01000193,
        f"({w})a + ({w})b": lambda a, b: a + b,
        f"({w})a - ({w})b": lambda a, b: a - b,
        f"({w})a << (b & {top})": lambda a, b: a << (b & top),
        f"a >> (b & {top})": lambda a, b: a >> (b & top),
        "a < b": lambda a, b: a < b,
    }
    expected = [[type_.wrap(f(a, b)) for f in cases.values()] for a, b in pairs]
    assert evaluate(type_, pairs, cases) == expected


def test_division_by_zero_ends_quietly():
    assert [row[1] for row in evaluate(TYPES[4], [(5, 0), (6, 3)], ["a / b", "a"])] == [5, 6]


def test_a_crc_loop():
    """LLVM replaces the loop with a table of its own."""
    source = """kernel void k(global uint *p) {
        uint crc = ~p[get_global_id(0)];
        for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xEDB88320 : crc >> 1;
        p[get_global_id(0)] = ~crc;
    }"""
    (result,) = run(source, [np.arange(256, dtype=np.uint32)], 256)
    assert result.tolist() == [zlib.crc32(bytes([n])) for n in range(256)]


def test_wide_rotations():
    pairs = operands(TYPES[7], 100)
    expected = [[(a << 64 | a) >> -n % 64 & 2**64 - 1 for n in (13, 45, b)] for a, b in pairs]
    assert evaluate(TYPES[7], pairs, [f"rotate(a, (ulong){n})" for n in (13, 45, "b")]) == expected


def test_a_division_by_zero_spoils_only_its_own_value():
    source = """kernel void k(global int *marks, global int *quotients, global int *sums) {
        int i = get_global_id(0), divisor = 0;
        if (i & 1) { marks[i] = 1; divisor = i; }
        quotients[i] = 100 / divisor;
        int4 parts = (int4)(6 * i) / (int4)(1, 2, 3, 0);
        sums[i] = parts.x + parts.y + parts.z;
    }"""
    marks, quotients, sums = run(source, list(np.zeros((3, 16), np.int32)), 16)
    i = np.arange(16)
    assert (marks == i % 2).all()
    assert (quotients[1::2] == 100 // i[1::2]).all()
    assert (sums == 11 * i).all()
