"""Both tiers of the fast engine give the checked engine's bits and counts."""

import numpy as np
import pytest
from vc4rt_qpu_sim.ram import BASE

from tests.fast_engine import programs
from tests.fast_engine.rig import BUFFER_BYTES, END, SLOTS, TIERS, Rig
from tests.sim.rig import store, vdw
from vc4rt.qpu.assembler import assemble
from vc4rt.qpu.isa import AddOp, MulOp


def outcome(tier, code, seed):
    rig = Rig(tier, seed)
    values = programs.inputs(seed)
    rig.words[: len(values)] = values
    counters = rig.run(code).counters
    activity = counters.activities[0]()
    return {
        "memory": rig.words,
        "instructions": counters.instructions,
        **{name: getattr(activity, name) for name in activity.__match_args__},
    }


def compare(tier, code, seed):
    got, expected = outcome(tier, code, seed), outcome("checked", code, seed)
    for name in expected:
        np.testing.assert_array_equal(got[name], expected[name], f"{name}, seed {seed}")


@pytest.mark.parametrize(
    ("tier", "seeds"),
    [
        ("interpreted", range(60)),
        ("translated", [*range(4), 1033]),  # the last once made LLVM loop
        pytest.param("interpreted", range(1000, 4000), marks=pytest.mark.long),
        pytest.param("translated", range(1000, 1200), marks=pytest.mark.long),
    ],
)
def test_random_programs(tier, seeds):
    for seed in seeds:
        compare(tier, programs.generate(seed), seed)


def on_many_values(lines, rounds):
    """Return code that runs each line on new values of r1, ra1, r2 and r4, and keeps results."""
    first, size = BASE + 2 * programs.INPUT_BYTES, 128 * len(lines)
    assert first + rounds * size <= BASE + BUFFER_BYTES
    flags = "mov r0, 0\nor.zs r0, r0, 1\nor.ns r0, r0, 2\nor.cs r0, r0, 4\nmov vpm, r0"
    tests = [f"mov ra2, r2\n{line}\nnop\nmov vpm, ra2\n{flags}" for line in lines]
    return assemble(f"""
        shl r0, elem_num, 2\nldi r1, {BASE}\nadd r3, r0, r1
        ldi rb0, 64\nldi rb1, {size}\nldi ra3, {first}\nldi ra4, {rounds}\nmov.sf -, r3
    again:
        mov tmu0_s, r3\nadd r3, r3, rb0; ldtmu0\nmov r2, r4
        mov tmu0_s, r3\nadd r3, r3, rb0; ldtmu0\nmov r1, r4\nmov ra1, r4
        ldi vw_setup, 0x1a00
        {chr(10).join(tests)}
        {store(0, vdw(rows=2 * len(lines))).replace("ldi vw_addr, 0", "mov vw_addr, ra3")}
        add ra3, ra3, rb1
        sub.sf ra4, ra4, 1
        brr.any_zc again
        {SLOTS}{END}""")


UNARY = {AddOp.FTOI, AddOp.ITOF, AddOp.NOT, AddOp.CLZ}
PLACES = ("16a", "16b", "8888", "8a", "8b", "8c", "8d")
OPERATIONS = {
    "alus": [
        *(f"{op.name.lower()}.sf ra2, r1{'' if op in UNARY else ', r2'}" for op in list(AddOp)[1:]),
        *(f"nop; {op.name.lower()}.sf ra2, r1, r2" for op in list(MulOp)[1:]),
    ],
    "unpacks": [
        line
        for place in PLACES
        for line in (
            f"mov ra2, ra1.{place}",
            f"fmin ra2, ra1.{place}, ra1.{place}",
            f"mov ra2, r4.{place}",
        )
    ],
    "packs": [
        *(f"{op} ra2.{p}{s}, r1, r2" for p in PLACES for op, s in [("add", ""), ("sub", "s")]),
        *(f"fmax ra2.{place}, r1, r1" for place in ("16a", "16bs")),
        *(f"nop; mov ra2.{place}c, r1" for place in PLACES[2:]),
        "add ra2.32s, r1, r2",
    ],
}


@pytest.mark.parametrize("group", OPERATIONS)
@pytest.mark.parametrize("tier", TIERS)
def test_each_operation_on_edge_cases(tier, group):
    compare(tier, on_many_values(OPERATIONS[group], rounds=24), seed=7)


@pytest.mark.parametrize("tier", TIERS)
def test_arithmetic_on_constants_is_not_folded_with_the_host_rounding(tier):
    pairs = [
        (0x3F800001, 0x3FFFFFFF),
        (0x3F800000, 0x33C00000),
        (1, 0x7E000000),
        (1 << 31, 1 << 31),
    ]
    lines = [
        f"ldi r0, {a}\nldi r1, {b}\n{operation}"
        for a, b in pairs
        for operation in (
            "fadd ra2, r0, r1",
            "fmul ra2, r0, r1",
            "itof ra2, r1",
            "fmul ra2, r0, 1.0",
        )
    ]
    compare(tier, on_many_values(lines, rounds=1), seed=0)


SPECIAL_FUNCTIONS = [
    f"mov {name}, r1\nnop\nnop\nmov ra2, r4" for name in ("recip", "rsqrt", "exp2", "log2")
]


@pytest.mark.parametrize("tier", TIERS)
def test_special_functions_agree_to_the_accuracy_of_the_chip(tier):
    rounds = 100
    code = on_many_values(SPECIAL_FUNCTIONS, rounds)

    def results(tier):
        words = outcome(tier, code, seed=3)["memory"][programs.INPUT_BYTES // 2 :]
        floats = words[: rounds * 128].view(np.float32).reshape(rounds, 4, 2, 16)[:, :, 0]
        return floats.astype(np.float64).clip(-1e38, 1e38)  # each may overflow a little earlier

    got, expected = results(tier), results("checked")
    np.testing.assert_allclose(got[:, :3], expected[:, :3], 2**-10, 2e-38, equal_nan=False)
    np.testing.assert_allclose(got[:, 3], expected[:, 3], 0, 2**-10, equal_nan=False)
