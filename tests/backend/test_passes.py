"""Each pass by itself, on a few lines of IR or of machine operations."""

from textwrap import dedent

import pytest

from vc4rt.compiler.backend import ir, optimize, pressure
from vc4rt.compiler.backend.builder import Builder
from vc4rt.compiler.backend.codegen import listing, opcodes
from vc4rt.compiler.backend.codegen.allocate import allocate
from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.expand import expand
from vc4rt.compiler.backend.codegen.link import link
from vc4rt.compiler.backend.codegen.machine import (
    LANE,
    MUTEX,
    PHYSICAL,
    R5,
    VPM,
    Label,
    Reg,
    any_lane,
    no_lane,
)
from vc4rt.compiler.backend.codegen.regions import regions_of
from vc4rt.compiler.backend.codegen.select import Selector
from vc4rt.compiler.backend.codegen.verify import verify
from vc4rt.compiler.backend.ir import Loop, Transfer
from vc4rt.qpu import hazards
from vc4rt.qpu.disassembler import disassemble
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.isa import BranchCond, Cond, encode_all
from vc4rt.qpu.location import Location
from vc4rt.qpu.origins import Cause, Origin


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def assert_ir(b, expected):
    ir.verify(b.body)
    assert ir.dump(b.body) == dedent(expected).strip()


def assert_ops(ops, expected):
    assert lines(listing.dump(ops)) == lines(expected)


def arguments(b, count):
    return [b.uniform(Uniform.ARGUMENT, index) for index in range(count)]


def store(b, address, value, item_bytes=4):
    b.effect("store", address, value, attr=Transfer(uniform=True, item_bytes=item_bytes))


def counted_loop(b, body):
    loop = Loop(b.false)
    left = b.carry(loop, b.const(9))
    with b.inside(loop):
        body(loop, left.value)
        left.after = b("sub", left.value, 1)
        loop.condition = b.nonzero(left.after)


def test_the_builder_folds_shares_and_uses_known_bits():
    b = Builder()
    x, y = arguments(b, 2)
    assert b("add", 2, 3).constant == 5
    assert b("add", x, y) is b("add", x, y)
    assert b("and", b("shr", x, 24), 255) is b("shr", x, 24)
    assert b("and", b("shl", x, 4), 15) is b.false
    assert b.select(b("eq", x, y), 1, 0) is b("eq", x, y)


def test_the_outermost_cause_counts_and_a_line_outlasts_it():
    b, here = Builder(), Location("a.cl", 7)
    x, y = arguments(b, 2)
    with b.because(Cause.PRIVATE_MEMORY), b.because(Cause.SCATTER):
        b.move_to(here)
        inside = b("add", x, y)
    b.move_to(Location("a.cl", 0))
    assert inside.origin == Origin(here, Cause.PRIVATE_MEMORY)
    assert b("sub", x, y).origin == Origin(here)


def test_dead_code_goes_with_its_cycle_of_phis():
    b = Builder()
    address, x = arguments(b, 2)

    def body(loop, left):
        unused = b.carry(loop, x)
        unused.after = b("xor", unused.value, left)
        store(b, address, left)

    counted_loop(b, body)
    optimize.remove_dead_code(b.body)
    assert_ir(
        b,
        """
        loop any v0:
        | v1 = 0x9 then v2
          v3 = store(uniform=True) argument[0], v1
          v2 = add v1, 0xffffffff
          v4 = eq v2, 0x0
          v0 = xor v4, 0x1
        """,
    )


def test_a_mask_goes_where_nothing_sees_the_high_bits():
    b = Builder()
    address, x = arguments(b, 2)
    narrow = b("and", b("add", b("and", x, 255), 1), 255)
    store(b, address, narrow, item_bytes=1)
    store(b, address, b("shr", b("and", x, 0xFF0), 2))
    optimize.drop_needless_masks(b.body)
    optimize.remove_dead_code(b.body)
    assert_ir(
        b,
        """
        v0 = add argument[1], 0x1
        v1 = store(uniform=True, item_bytes=1) argument[0], v0
        v2 = and argument[1], 0xff0
        v3 = shr v2, 0x2
        v4 = store(uniform=True) argument[0], v3
        """,
    )


def test_invariants_leave_a_loop_but_loads_stay():
    b = Builder()
    address, x = arguments(b, 2)
    counted_loop(b, lambda _, left: store(b, b.gather(address), b("add", b("fmul", x, x), left)))
    optimize.hoist_invariants(b.body)
    assert_ir(
        b,
        """
        v0 = fmul argument[1], argument[1]
        loop any v1:
        | v2 = 0x9 then v3
          v4 = gather argument[0]
          v5 = add v0, v2
          v6 = store(uniform=True) v4, v5
          v3 = add v2, 0xffffffff
          v7 = eq v3, 0x0
          v1 = xor v7, 0x1
        """,
    )


def test_pressure_falls_when_a_vector_is_worked_an_element_at_a_time():
    b = Builder()
    (address,) = arguments(b, 1)
    words = [b.gather(b("add", address, 4 * n)) for n in range(60)]
    total = b.false
    for word in words:
        total = b("xor", total, word)
    store(b, address, total)
    assert pressure.estimate(b.body, set()) == 60
    pressure.relieve(b.body)
    ir.verify(b.body)
    assert pressure.estimate(b.body, set()) == 2


def test_the_verifier_finds_a_value_used_past_its_guard():
    b = Builder()
    address, x = arguments(b, 2)
    with b.inside(ir.Guard(x)):
        inner = b("not", x)
    store(b, address, inner)
    with pytest.raises(AssertionError, match="not is used out of scope"):
        ir.verify(b.body)


def test_selection_keeps_a_comparison_in_the_flags_and_folds_an_arm():
    b = Builder()
    address, x, y = arguments(b, 3)
    store(b, address, b.select(b("ltu", x, y), b("add", x, 1), x))
    assert_ops(
        Selector(b.body).e.ops[:3],
        """
          sub.sf -, v0, v1
          mov v2, v0
          add.cs v2, v2, 0x1
        """,
    )


def test_allocation_coalesces_copies_and_reads_operands_from_both_files():
    e = Emitter()
    x, y = e("mov", LANE), e("not", LANE)
    e.mov(VPM, e("add", e("mov", x), y))
    assert_ops(
        allocate(e.ops, [0, 1, 32, 33]).ops,
        """
          mov ra0, lane
          not rb0, lane
          add ra1, ra0, rb0
          mov vpm, ra1
        """,
    )


def test_allocation_rematerialises_a_constant_before_it_spills():
    e = Emitter()
    x = e("add", LANE, 1000)
    constant, y = e.ops[0].dst, e("not", LANE)
    for value in (*[x, y] * 3, constant):
        e.mov(VPM, value)
    allocation = allocate(e.ops, [0, 32])
    assert allocation.slots == 0
    assert [op.immediate for op in allocation.ops if op.opcode is opcodes.LDI] == [1000, 1000]


def test_allocation_spills_what_a_loop_does_not_use():
    e = Emitter()
    outside, counter = e("not", LANE), e("mov", 9)
    with e.loop() as top:
        e.set(counter, "sub", counter, e("clz", counter), sets_flags=True)
        e.branch(top, BranchCond.ANY_ZC)
    e.mov(VPM, outside)
    ops = allocate(e.ops, [0, 32]).ops
    verify(ops, allocated=True)
    assert_ops(
        ops,
        """
          not ra0, lane
          spill slot0, ra0
          mov ra0, 0x9
        L0:
          clz rb0, ra0
          sub.sf ra0, ra0, rb0
          branch.any_zc L0
          reload rb0, slot0
          mov vpm, rb0
        """,
    )
    assert {op.origin.cause for op in ops if op.opcode.pseudo} == {Cause.SPILL}


def batches():
    e = Emitter()
    shared = e("mov", 5)
    e.emit(opcodes.ENTER_BATCHES)
    with e.loop() as top:
        own, dead = e("not", LANE), e("clz", LANE)
        e.mov(VPM, dead)
        e.emit(opcodes.BARRIER)
        e.mov(VPM, e("add", own, shared))
        e.emit(opcodes.LEAVE_BATCHES, target=top)
    e.emit(opcodes.END)
    return e.ops


def test_a_barrier_saves_only_what_is_live_and_the_batchs_own():
    allocation = allocate(batches(), [0, 1, 32])
    assert allocation.saves == 1
    assert_ops(
        allocation.ops,
        """
          mov ra0, 0x5
          enter_batches
        L0:
          not rb0, lane
          clz ra1, lane
          mov vpm, ra1
          barrier rb0
          add rb0, rb0, ra0
          mov vpm, rb0
          leave_batches L0
          end
        """,
    )


def test_expansion_leaves_no_pseudo_operation_and_sizes_the_frame():
    expanded = expand(allocate(batches(), [0, 1, 32]), private_bytes=8)
    verify(expanded.ops, allocated=True, expanded=True)
    assert expanded.frame_bytes == 8 * 16 + 64
    assert expanded.uniforms == [(Uniform.FRAMES, 0)]


def assembly(e):
    e.emit(opcodes.END)
    code = encode_all(link(regions_of(e.ops, set()), [])[0])
    assert not hazards.check(code)
    return [" ".join(line.partition("#")[0].split()) for line in lines(disassemble(code))]


def test_scheduling_pairs_the_alus_and_uses_accumulators():
    e = Emitter()
    x, y, first, second = PHYSICAL[0], PHYSICAL[32], PHYSICAL[1], PHYSICAL[33]
    e.set(first, "fadd", x, y)
    e.set(second, "fmul", x, y)
    e.set(R5, "fsub", first, second)
    assert assembly(e) == lines("""
        fadd r0, ra0, rb0; fmul r1, ra0, rb0
        fsub r5rep, r0, r1
        nop; end
        nop
        nop
        """)


def test_a_cold_block_goes_last_and_its_jump_back_borrows_a_delay_slot():
    e, counter = Emitter(), PHYSICAL[0]
    with e.loop() as top:
        e.set(counter, "sub", counter, 1, sets_flags=True)
        e.branch(top, BranchCond.ANY_ZC)
    with e.cold_block(BranchCond.ANY_NS):
        e.mov(R5, 7)
    e.mov(R5, 3)
    assert assembly(e) == lines("""
        L0:
        sub.sf ra0, ra0, 1
        brr.any_zc L0
        nop
        nop
        nop
        brr.any_ns L13
        nop
        nop
        nop
        mov r5rep, 3
        L10:
        nop; end
        nop
        nop
        L13:
        brr L10
        mov r5rep, 7
        nop
        mov r5rep, 3
        """)


@pytest.mark.parametrize(
    ("write", "problem"),
    [
        (lambda e: e.emit(opcodes.ALU["add"], R5, LANE), "wrong operands"),
        (lambda e: e.emit(opcodes.MOV, R5, 1000), "wrong operands"),
        (lambda e: e.emit(opcodes.POP), "wrong operands"),
        (lambda e: e.branch(Label()), "goes to no label"),
        (lambda e: e.mov(R5, Reg()), "read before they are written"),
        (lambda e: (e.emit(opcodes.BARRIER), e.mov(R5, 1, Cond.ZS)), "will overwrite"),
        (lambda e: (e.mov(None, MUTEX), e.emit(opcodes.STAGE)), "needs the mutex"),
    ],
)
def test_the_machine_verifier(write, problem):
    write(e := Emitter())
    with pytest.raises(AssertionError, match=problem):
        verify(e.ops)


def test_branch_conditions():
    assert (any_lane(Cond.CS), no_lane(Cond.CS)) == (BranchCond.ANY_CS, BranchCond.ALL_CC)
