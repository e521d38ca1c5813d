"""The static checker, and the checked engine, which must agree with it."""

import random

import pytest

from tests.sim.rig import END, Rig
from vc4rt.errors import Error
from vc4rt.qpu import hazards
from vc4rt.qpu.assembler import assemble

SLOTS = "nop\nnop\nnop"
ADDRESS = Rig().base


def found(text):
    return [(hazard.index, hazard.rule) for hazard in hazards.check(assemble(f"{text}\n{END}"))]


@pytest.mark.parametrize(
    ("rule", "first", "second", "spacing"),
    [
        (1, "mov ra3, 0", "mov r0, ra3", 1),
        (1, "nop; mov rb3, 0", "nop; fmul r0, r0, rb3", 1),
        (1, "mov ra2, 0", f"brr ra2\n{SLOTS}", 1),
        (2, "mov recip, r0", "mov r0, r4", 2),
        (2, "mov recip, r0", "mov exp2, r0", 2),
        (2, f"ldi tmu0_s, {ADDRESS}\nmov log2, r0", "nop; ldtmu0", 2),
        (3, "mov r1, 0", "mov r0, r1 >> 1", 1),
        (4, "mov r5rep, 0", "mov r0, r1 >> r5", 1),
        (5, f"ldi unif_addr, {ADDRESS}", "mov r0, unif", 2),
        (5, f"ldi unif_addr, {ADDRESS}", "nop {raddr_b=32}", 2),
        (6, "mov tmu_noswap, 1", f"ldi tmu0_s, {ADDRESS}\nnop; ldtmu0", 3),
        (12, "mov.sf -, 0\nbrr.all_zc 0", f"brr 0\n{SLOTS}", 2),
    ],
)
def test_spacing(rule, first, second, spacing):
    for gap in range(spacing):
        text = first + "\nnop" * gap + f"\n{second}"
        index = first.count("\n") + 1 + gap
        assert (index, rule) in found(text)
        with pytest.raises(Error, match=f"rule {rule}: .* at instruction {index} "):
            Rig().run(text)
    text = first + "\nnop" * spacing + f"\n{second}"
    assert found(text) == []
    Rig().run(text)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (7, "mov tmu0_s, r0; ldtmu1"),
        (7, "mov recip, mutex"),
        (7, "mov mutex, r0; mov tmu0_s, r0"),
        (8, "mov ra0, r0; end"),
        (9, "mov r0, unif; end"),
        (9, "nop; end\nnop\nmov rb14, 0"),
        (9, "nop; end\nmov -, vw_wait"),
        (10, "mov r0, r1; mov r0, r2"),
        (10, "mov.zs r0, r1; mov.ns r0, r2"),
        (10, "mov irq, r1; mov irq, r1"),
        (11, "mov.zs vpm, r0"),
        (11, "mov.cc tmu0_s, r0"),
        (13, "mov vw_setup, vpm"),
        (13, "mov vpm, r0; ldtmu0"),
        (14, "srel 0 {cond_add=1 waddr_add=52}"),
        (0, "nop; thread_switch"),
        (0, "nop {op_add=9}"),
        (0, "mov r0, vary"),
        (0, "mov tmu0_t, r0"),
        (0, "mov ra44, r0"),
        (0, "add r0, unif@a, unif@b"),
        (0, "mov r0.8a, r1"),
        (0, "nop; mov vpm.8ac, r1"),
        (0, "nop; mov r0, r1 {pm=1 pack=1}"),
        (0, "ldi r0, 0 {mode=2}"),
        (0, "brr 0 {cond=12}\nnop"),
    ],
)
def test_forbidden_instructions(rule, text):
    assert {rule for _, rule in found(text)} == {rule}
    with pytest.raises(Error, match=f"rule {rule}:" if rule else "illegal instruction"):
        Rig().run(text)


@pytest.mark.parametrize(
    "text",
    [
        "mov ra0, 0\nmov r0, rb0",
        "mov.never ra0, 0\nmov r0, ra0",
        "mov ra0, 0\nnop {raddr_a=0}",
        "mov r1, 0\nmov r0, r1",
        "mov.zs r0, r1; mov.zc r0, r2",
        "mov r0, r0; mov r0, r0; end",
        "mov.zs irq, 1",
        "mov vpm, vpm",
    ],
)
def test_harmless_lookalikes(text):
    assert found(text) == []


def test_hand_written_code_may_rotate_what_it_has_just_written():
    Rig(strict=False).run("mov.zs r1, 0\nmov r5rep, r1 >> 2")
    with pytest.raises(Error, match="rule 4"):
        Rig(strict=False).run("mov r5rep, 0; mov r1, 0\nmov r0, r1 >> r5")


def test_hazards_follow_the_order_of_execution():
    text = "{} target\nnop\nnop\nmov ra0, 0\nmov r0, ra0\nnop\ntarget: mov r0, ra0"
    assert found(text.format("brr")) == [(6, 1)]
    assert found(text.format("brr.any_zs")) == [(4, 1), (6, 1)]
    assert found("loop: nop\nmov r0, r4\nbrr.any_zs loop\nnop\nnop\nmov recip, r0") == [(1, 2)]


def test_a_return_may_go_to_any_link_address():
    text = f"brr ra2, routine\n{SLOTS}\nmov r0, rb1\n{END}\nroutine: bra ra2\nnop\nnop\nmov rb1, 0"
    assert found(text) == [(4, 1)]


def test_a_jump_table_is_checked():
    text = f"brr ra0\nnop\nnop\nmov rb1, 0\nbrr done\n{SLOTS}\nmov r0, rb1\ndone:"
    assert found(text) == [(8, 1)]


def test_what_cannot_be_reached_is_not_checked():
    assert found(f"{END}\n.word 0") == []


@pytest.mark.parametrize("text", ["", "nop", "nop; end\nnop", f"brr 80\n{SLOTS}\n{END}"])
def test_code_must_end(text):
    assert [hazard.rule for hazard in hazards.check(assemble(text))] == [0]


def test_a_hazard_prints_its_place_rule_and_cause():
    (hazard,) = hazards.check(assemble(f"mov ra3, 0\nmov r0, ra3\n{END}"))
    assert str(hazard) == "instruction 1: rule 1: ra3 is read straight after it is written"


def test_work_grows_in_step_with_calls_and_returns(monkeypatch):
    visits = []
    real = hazards.restrictions
    monkeypatch.setattr(hazards, "restrictions", lambda i: visits.append(i) or real(i))
    unit = f"brr ra2, 32\n{SLOTS}\nbra ra2\nnop\nnop\nmov rb{{}}, 0\n"
    assert found("".join(unit.format(n % 14) for n in range(300))) == []
    assert len(visits) < 20 * 300 * 8


def test_any_words_can_be_checked():
    rng = random.Random(0)
    for _ in range(100):
        assert all(0 <= hazard.index < 20 for hazard in hazards.check(rng.randbytes(160)))


def test_the_checker_foresees_each_hazard_that_the_engine_meets():
    rng = random.Random(1)
    choices = ["mov ra0, 0", "mov r1, ra0", "mov recip, r0", "mov r2, r4", "mov r0, r1 >> 1"]
    choices += ["nop"] * 6 + ["mov.sf -, 0", "brr.any_zs 8", "brr 16"]
    met = 0
    for seed in range(200):
        text = "\n".join(rng.choices(choices, k=12)) + "\nnop" * 8
        try:
            Rig(seed).run(text)
        except Error as error:
            met += 1
            assert any(
                f"rule {rule}:" in error.message and error.message.endswith(f" {index}")
                for index, rule in found(text)
            )
    assert 20 < met < 180
