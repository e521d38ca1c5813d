"""Tangled jumps, waits, faults and deadlocks end as they do on the checked engine."""

import numpy as np
import pytest
from vc4rt_qpu_sim.ram import BASE

from tests.fast_engine.rig import BUFFER_BYTES, END, SLOTS, TIERS, UNIFORMS, Rig
from tests.sim.rig import load, store, vdr, vdw
from vc4rt import Error

KEEP_R0 = f"ldi vw_setup, 0x1a00\nmov vpm, r0\n{store(BASE, vdw())}"
BEYOND = BASE + BUFFER_BYTES

TANGLES = {
    "a branch in the last delay slot": f"""
        mov r0, 0
        brr first
        add r0, r0, 1
        add r0, r0, 2
        brr second
        shl r0, r0, 9
    first:
        shl r0, r0, 1\nadd r0, r0, 3\nshl r0, r0, 1\nadd r0, r0, 5
    second:
        {KEEP_R0}{END}""",
    "a jump into delay slots": f"""
        mov r0, 0\nmov r1, 5
    top:
        brr over
        add r0, r0, 1
    inside:
        shl r0, r0, 1
        add r0, r0, 3
        add r0, r0, 7
    over:
        sub.sf r1, r1, 1
        brr.any_zc inside
        {SLOTS}{KEEP_R0}{END}""",
    "the end in a delay slot": f"""
        mov r0, 9\n{KEEP_R0}
        brr last\nnop\nnop\nnop; end
        mov r0, 1
    last:
        nop\nnop""",
}

FAULTS = {
    "a load past the end": f"ldi r0, {BEYOND - 32}\nshl r1, elem_num, 2\nadd tmu0_s, r0, r1",
    "a load of one word": "mov tmu1_s, 0",
    "a scattered load": f"ldi r0, {BASE}\nshl r1, elem_num, 14\nadd tmu0_s, r0, r1",
    "a store past the end": store(BEYOND - 60, vdw()),
    "a store whose last row is outside": store(BEYOND - 4096, vdw(rows=2), gap=4096),
    "a store to what is read-only": store(UNIFORMS, vdw()),
    "a DMA load outside": load(BEYOND + 64, vdr()),
    "uniforms outside": f"ldi unif_addr, {BEYOND}\nnop\nnop\nmov r0, unif",
    "a jump out of the code": f"ldi ra0, 64\nnop\nbra ra0\n{SLOTS}",
    "a semaphore that nobody raises": "sacq 3",
    "a load that nobody asked for": "nop; ldtmu1",
}


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("name", TANGLES)
def test_tangled_jumps(name, tier):
    def outcome(tier):
        rig = Rig(tier)
        activity = rig.run(TANGLES[name]).counters.activities[0]()
        return rig.words[:16].tolist(), activity.qpu_instructions, activity.executions.tolist()

    assert outcome(tier) == outcome("checked")


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_worded_alike_and_stores_nothing(name, tier):
    def message(tier):
        rig = Rig(tier)
        before = rig.ram.data.copy()
        with pytest.raises(Error) as caught:
            rig.run(f"ldi vw_setup, 0x1a00\nmov vpm, 7\nmov vpm, 7\n{FAULTS[name]}\n{KEEP_R0}{END}")
        assert np.array_equal(rig.ram.data, before)
        return caught.value.message

    assert message(tier) == message("checked")


@pytest.mark.parametrize("tier", TIERS)
def test_qpus_that_wait_in_delay_slots_lose_no_update(tier):
    """The wait with the mutex outlasts a turn, so the others find it taken."""
    rig = Rig(tier)
    code = f"""
        mov ra0, 5
    again:
        brr held
        nop\nmov -, mutex\nnop
        mov tmu0_s, 0
    held:
        {load(BASE, vdr())}
        ldi r1, 1000
    linger:
        sub.sf r1, r1, 1\nbrr.any_zc linger\n{SLOTS}
        ldi vr_setup, 0x101a00\nadd r0, vpm, 1\n{KEEP_R0}
        sub.sf ra0, ra0, 1
        brr.any_zc again
        mov mutex, 0\nnop\nnop
        {END}"""
    rig.run(code, qpus=12)
    assert rig.words[:16].tolist() == [5 * 12] * 16


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("loop", ["", "mov -, mutex"])
def test_endless_code_pauses_at_every_slice(loop, threads, tier):
    code = f"{loop}\nagain:\nbrr again\n{SLOTS}{END}"
    execution = Rig(tier, threads=threads).start(code, qpus=12, independent=True)
    assert not execution.advance(0.001)
    counts = []
    for seconds in (0, 0.002, 0):
        assert not execution.advance(seconds)
        counts.append(execution.counters.instructions)
    assert counts[0] < counts[1] < counts[2] < counts[1] + 100_000


def test_the_host_gets_its_rounding_back():
    Rig("interpreted").run(f"fadd r0, 1.0, 1.0\n{END}")
    one, most_of_an_ulp, denormal = np.float32([1, 0.75 * 2**-23, 1e-40])
    assert one + most_of_an_ulp > one
    assert denormal * one > 0


def test_code_past_the_limit_is_refused():
    with pytest.raises(Error, match="at most 1,048,576 instructions"):
        Rig("default").start(bytes(8 << 20 | 8))
