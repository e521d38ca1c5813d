"""The timing model must rank ways of doing a job as the published measurements do."""

import pytest

from tests.sim.rig import Rig, load, store, vdr, vdw
from vc4rt.plugins.contracts import Counters
from vc4rt.qpu import timing

BASE = Rig().base
TURNS = 40


def run(body, qpus=1, before="", after="", size=1 << 14):
    text = f"""
        ldi r3, {TURNS}
        {before}
    loop:
        {body}
        sub.sf r3, r3, 1
        brr.any_zc loop
        nop
        nop
        nop
        {after}
    """
    return Rig(size=size).run(text, [()] * qpus).counters


def seconds(body, **settings):
    """Return what one turn of a loop takes, beyond the loop's own instructions."""
    empty = run("", **settings).estimated_seconds
    return (run(body, **settings).estimated_seconds - empty) / TURNS


def locked(text):
    return f"mov -, mutex\n{text}\nmov mutex, 0\n"


@pytest.mark.parametrize("qpus", [1, 12])
def test_qpus_compute_side_by_side_at_four_clocks_an_instruction(qpus):
    assert seconds("nop\n" * 50, qpus=qpus) == pytest.approx(50 * 16e-9, rel=0.1)


@pytest.mark.parametrize(
    ("transfer", "published"),
    [
        (load(BASE, vdr()), 64 / 200e6),
        (load(BASE, vdr(rows=16)), 1024 / 690e6),
        (store(BASE, vdw()), 64 / 300e6),
        (store(BASE, vdw(rows=64)), 4096 / 1120e6),
    ],
    ids=["load a row", "load 16", "store a row", "store 64"],
)
def test_dma_rates(transfer, published):
    assert seconds(transfer) == pytest.approx(published, rel=0.3)


def test_work_hides_a_transfer_until_its_wait():
    start, work = f"ldi vw_setup, {vdw()}\nldi vw_addr, {BASE}\n", "nop\n" * 16
    hidden, exposed = start + work + "mov -, vw_wait", start + "mov -, vw_wait\n" + work
    assert seconds(exposed) - seconds(hidden) == pytest.approx(200e-9, rel=0.1)


def test_what_holds_the_mutex_takes_turns():
    work = "nop\n" * 30
    assert seconds(locked(work), qpus=12) > 9 * seconds(locked(work), qpus=1)
    assert seconds(locked("") + work, qpus=12) < 2 * seconds(locked("") + work, qpus=1)


def test_a_gather_ahead_of_its_loop_hides_the_latency():
    request, pop, work = f"ldi tmu0_s, {BASE}\n", "nop; ldtmu0\n", "nop\n" * 10
    ahead = seconds(request + pop + work, before=request, after=pop)
    assert seconds(request + pop + work) - ahead == pytest.approx(8 * 16e-9, rel=0.1)


def test_a_gather_costs_more_for_each_new_line():
    def gathers(shift):
        before = f"shl r1, elem_num, {shift}\nldi r0, {BASE}\nadd r0, r0, r1\nldi r1, 1024"
        body = "mov tmu0_s, r0\nadd r0, r0, r1\nnop; ldtmu0"
        return seconds(body, before=before, qpus=12, size=1 << 20)

    assert gathers(6) > 8 * gathers(2)


def test_a_loop_beyond_the_instruction_cache_is_slower():
    assert seconds("nop\n" * 1200) > 1.5 * 3 * seconds("nop\n" * 400)


def test_cost_by_line_points_at_a_store_that_scatters():
    counters = run(store(BASE, vdw()) + store(BASE, vdw(rows=16, items=1), gap=60))
    lines = [0] + [7] * 4 + [9] * 4 + [0] * 8
    costs = counters.estimate.by_line(lines)
    assert [(cost.line, cost.scatters) for cost in costs] == [(9, True), (7, False), (0, False)]
    assert sum(cost.seconds for cost in costs) == pytest.approx(counters.estimated_seconds)
    assert sum(cost.instructions for cost in costs) == counters.instructions


def test_a_store_scatters_even_if_a_few_of_its_words_are_neighbours():
    mostly_one_word = f"""
        and.sf -, r3, 7
        ldi r0, {vdw(items=1)}
        ldi.zs r0, {vdw(items=4)}
        mov vw_setup, r0
        ldi vw_addr, {BASE}
        mov -, vw_wait
    """
    assert run(mostly_one_word).estimate.scatters.any()


def test_dispatches_add_up():
    once = run("nop")
    twice = Counters(2 * once.instructions, once.activities * 2)
    assert twice.estimated_seconds == pytest.approx(2 * once.estimated_seconds)


def test_the_estimate_is_made_once_and_only_if_asked_for(monkeypatch):
    calls = []
    real = timing.estimate
    monkeypatch.setattr(timing, "estimate", lambda runs: calls.append(runs) or real(runs))
    counters = run("nop")
    assert not calls
    assert counters.estimated_seconds == counters.estimate.seconds > 0
    assert len(calls) == 1


def test_no_counts_give_no_estimate_and_no_work_takes_no_time():
    assert Counters(5).estimated_seconds is None
    assert Rig().start("nop").counters.estimated_seconds == 0
