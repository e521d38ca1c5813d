import pytest

from tests.sim.rig import END, LANES, Rig, compute, load, store, vdr, vdw
from vc4rt.errors import Error

SLOTS = "nop\nnop\nnop"
BASE = Rig().base
TWELVE = [(index,) for index in range(12)]


@pytest.mark.parametrize(
    ("operand", "taken"),
    [
        (0, {"all_zs", "any_zs", "all_nc", "any_nc"}),
        (-1, {"all_zc", "any_zc", "all_ns", "any_ns"}),
        (LANES - 3, {"any_zs", "any_zc", "any_ns", "any_nc"}),
    ],
)
def test_branch_conditions(operand, taken):
    for cond in (
        f"{lanes}_{flag}" for lanes in ("all", "any") for flag in ("zs", "zc", "ns", "nc")
    ):
        text = f"mov r0, 1\nmov.sf -, r1\nbrr.{cond} over\n{SLOTS}\nmov r0, 0\nover:"
        assert compute(text, operand)[0] == (cond in taken)


def test_three_delay_slots_run():
    assert compute("mov r0, 0\nbrr over\n" + "add r0, r0, 1\n" * 5 + "over:")[0] == 3


def test_a_branch_in_the_last_delay_slot_has_its_own_slots_at_the_first_target():
    text = "mov r0, 0\nbrr first\nnop\nnop\nbrr second\nfirst:\n" + "add r0, r0, 1\n" * 5
    assert compute(text + "second:")[0] == 3


def test_call_and_return():
    text = f"""
        mov r0, 0
        brr ra2, routine\n{SLOTS}
        brr ra2, routine\n{SLOTS}
        brr done\n{SLOTS}
    routine:
        bra ra2
        add r0, r0, 1
        nop
        nop
    done:
    """
    assert compute(text)[0] == 2


def test_a_branch_that_is_not_taken_leaves_its_link_alone():
    assert compute(f"mov.sf r0, 0\nbrr.any_zc r0, 0\n{SLOTS}")[0] == 0


def test_a_register_offset_comes_from_the_last_lane():
    text = f"mov ra0, r1\nmov r0, 0\nbrr ra0\n{SLOTS}\n" + "add r0, r0, 1\n" * 3
    assert compute(text, [0] * 15 + [16])[0] == 1


def test_an_odd_branch_register_spoils_the_flags():
    text = "mov.sf r0, 0; mov ra{0}, 0\nnop\nbrr ra{0}\n" + SLOTS + "\nmov.zc r0, 1"
    assert not any(compute(text.format(2)))
    assert any(compute(text.format(3)))


INCREMENT = f"""
    {load(BASE, vdr())}
    ldi vr_setup, 0x100a00
    ldi vw_setup, 0xa00
    add vpm, vpm, 1
    {store(BASE, vdw())}
"""


@pytest.mark.parametrize("seed", range(4))
def test_the_mutex_excludes(seed):
    rig = Rig(seed)
    rig.run(f"mov -, mutex\n{INCREMENT}\nmov mutex, 0\n" * 3, TWELVE)
    assert rig.words[0] == 36


def test_dma_without_the_mutex_is_caught():
    with pytest.raises(Error, match="another QPU has written since"):
        Rig().run(INCREMENT * 3, TWELVE)


def test_the_order_and_numbers_of_qpus_vary_by_seed():
    def last(seed):
        rig = Rig(seed)
        write = "ldi vw_setup, 0x1a00\nmov vpm, unif\nmov vpm, qpu_num"
        rig.run(f"mov -, mutex\n{write}{store(BASE, vdw(rows=2, items=1))}mov mutex, 0", TWELVE)
        return tuple(rig.words[:2])

    results = [last(seed) for seed in range(8)]
    assert results[3] == last(3)
    assert len({index for index, _ in results}) > 2
    assert any(index != number for index, number in results)


@pytest.mark.parametrize("seed", range(4))
def test_semaphores_gather_the_qpus(seed):
    rig = Rig(seed)
    text = f"""
        mov.sf r0, unif
        ldi r1, 0xa00
        add vw_setup, r0, r1
        brr.all_zs leader
        mov vpm, r0
        nop
        nop
        srel 3
        {END}
    leader:
    """
    execution = rig.run(text + "sacq 3\n" * 11 + store(BASE, vdw(12, 1)) + "mov irq, 1", TWELVE)
    assert rig.words[:12].tolist() == list(range(12))
    assert execution.interrupts == 1
    assert execution.counters.instructions == 11 * 11 + 26


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sacq 2", "deadlock: QPU 0 waits for semaphore 2 at instruction 0"),
        ("srel 2\n" * 16, "deadlock: QPU 0 waits for semaphore 2 at instruction 15"),
        ("mov -, mutex\n" * 2, "deadlock: QPU 0 waits for the mutex"),
        ("nop; ldtmu1", "deadlock: QPU 0 waits for a result from TMU 1"),
        ("srel 2", "ends with semaphore 2 raised"),
        ("mov mutex, 0", "does not hold it"),
        ("mov -, mutex", "rule 15: .* the mutex held"),
        (f"ldi tmu0_s, {BASE}", "rule 15: .* not popped"),
        ("ldi vr_setup, 0xa00", "rule 15: .* VPM reads"),
        (f"ldi vw_setup, {vdw()}\nldi vw_addr, {BASE}", "rule 15: .* not waited for"),
        (f"brr 800\n{SLOTS}", "leaves the code"),
        (f"brr 4\n{SLOTS}", "leaves the code"),
        (f"bra 0\n{SLOTS}", "leaves the code for address 0x00000000"),
    ],
)
def test_faults(text, cause):
    with pytest.raises(Error, match=cause):
        Rig().run(text)


def test_running_off_the_end():
    with pytest.raises(Error, match="leaves the code"):
        Rig().start("nop").advance(1)


def test_an_endless_program_pauses_and_goes_on():
    execution = Rig().start(f"again: brr again\n{SLOTS}", TWELVE)
    counts = []
    for _ in range(3):
        assert not execution.advance(0)
        counts.append(execution.counters.instructions)
    assert 0 < counts[0] < counts[1] < counts[2]
