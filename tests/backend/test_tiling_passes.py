"""Each tiling pass by itself, on a few lines of tile IR."""

import itertools
import random
from contextlib import contextmanager

import numpy as np
import pytest

from vc4rt.compiler.backend import ir, optimize, pressure
from vc4rt.compiler.backend.ir import READ_ONLY, Loop, Transfer, Value, walk
from vc4rt.compiler.backend.tiling import ir as tile_ir
from vc4rt.compiler.backend.tiling import ranges, rectangles
from vc4rt.compiler.backend.tiling.accumulation import find_totals
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.combining import combine_loads
from vc4rt.compiler.backend.tiling.distribution import distribute
from vc4rt.compiler.backend.tiling.interior import beyond_borders, interior_of
from vc4rt.compiler.backend.tiling.ir import ANYTHING, LocalAccess, UnsuitableError
from vc4rt.compiler.backend.tiling.legalise import legalise
from vc4rt.compiler.backend.tiling.memory import local_segment
from vc4rt.compiler.backend.tiling.order import order
from vc4rt.compiler.backend.tiling.promotion import promote
from vc4rt.compiler.backend.tiling.rewriter import find_uniform_phis
from vc4rt.compiler.backend.tiling.split import split
from vc4rt.compiler.backend.tiling.streaming import settled_loads, stream
from vc4rt.compiler.backend.tiling.strip_mining import strip_mine
from vc4rt.compiler.backend.tiling.tables import FOLD_TABLES
from vc4rt.compiler.backend.tiling.transfers import make_blocks
from vc4rt.qpu.claims import Claim
from vc4rt.qpu.executable import Uniform

ITEMS = 64
IDS = np.arange(ITEMS)
ARRAY = LocalAccess(0, 4 * ITEMS)


@pytest.fixture
def b():
    return TileBuilder(ITEMS, np.zeros(0, np.int64))


@contextmanager
def counting(b, trips):
    """Build a loop, and yield its counter. The outermost stands for the loop over tiles."""
    loop = Loop(b.false)
    counter = b.carry(loop, b.false, width=0, range_=(0, trips - 1))
    with b.inside(loop):
        yield counter.value
        counter.after = b("add", counter.value, 1)
        loop.condition = b("gt", trips, counter.after)


def word(b, buffer, index):
    index = b.table(index) if isinstance(index, np.ndarray) else index
    return b("add", b.uniform(Uniform.ARGUMENT, buffer, -64 & ir.WORD), b("shl", index, 2))


def load(b, index):
    return b.masked_gather(word(b, 0, index), b.true, Claim(1), READ_ONLY)


def store(b, index, value, op="store", **transfer):
    args = word(b, 1, index), b.true, value
    return b.effect(op, *args, attr=Transfer(**transfer), claim=Claim(2))


def through_local_memory(b, value, index):
    b.effect("local_store", b.table(4 * IDS), b.true, value, attr=ARRAY)
    b.effect("barrier")
    return b.effect("local_load", b("shl", index, 2), b.true, attr=ARRAY, width=ITEMS)


def found(body, op):
    optimize.remove_dead_code(body, tile_ir.EFFECTS)
    ir.verify(body, tile_ir.OPERATIONS, tile_ir.LEAVES)
    return [node for node in walk(body) if isinstance(node, Value) and node.op == op]


def loops(body):
    return [node for node in walk(body) if isinstance(node, Loop)]


def test_sums_have_one_form_however_they_are_written(b):
    with counting(b, 10) as tile:
        item = b("add", b("mul", tile, ITEMS), b.table(IDS))
        right = b("shl", b("add", item, 1), 2)
        assert b("sub", right, b("mul", item, 4)).constant == 4
        assert np.array_equal(b.numbers(b("and", item, 15)), IDS % 16)
        assert b("ltu", item, 10 * ITEMS) is b.true


@pytest.mark.parametrize("op", ["add", "sub", "mul", "shl", "shr", "asr", "udiv", "urem", "and"])
def test_ranges_hold_their_results(op):
    rng = random.Random(op)
    for _ in range(500):
        limits = [1 << rng.choice([3, 5, 16, 31]) for _ in range(2)]
        spans = [tuple(sorted(rng.randrange(rng.choice([-n, 1]), n) for _ in "ab")) for n in limits]
        x, y = (rng.choice([*span, rng.randint(*span)]) & ir.WORD for span in spans)
        low, high = ranges.of_result(op, spans)
        assert not y or low <= ir.signed(int(FOLD_TABLES[op](x, y)) & ir.WORD) <= high


def test_borders_are_found_where_a_test_of_the_position_may_change(b):
    with counting(b, 20) as tile:
        item = b("add", b("mul", tile, ITEMS), b.table(IDS))
        store(b, b("max", b("sub", item, 1), 0), b("min", item, 1000))
    assert interior_of(b, b.body, {0: tile}) == ((0, 1, 14),)
    assert beyond_borders(b, b.body, {0: tile}) == ((0, 16, 19),)


def test_a_phi_that_no_id_reaches_becomes_uniform(b):
    with counting(b, 3):
        loop = Loop(b.false)
        same, own = (b.carry(loop, start, width=ITEMS) for start in (b.const(1), b.table(IDS)))
        with b.inside(loop):
            same.after, own.after = b("add", same.value, 1), b("add", own.value, same.value)
            loop.condition = b("gt", 9, same.after)
        store(b, IDS, own.after)
    inner = loops(find_uniform_phis(b, b.body))[1]
    assert [b.width(phi.value) for phi in inner.phis] == [0, ITEMS]


@pytest.mark.parametrize(("recomputes", "shuffles"), [(False, 1), (True, 0)])
def test_local_memory_becomes_a_shuffle_or_a_load_from_its_source(b, recomputes, shuffles):
    with counting(b, 3):
        store(b, IDS, through_local_memory(b, load(b, IDS), b.table(IDS[::-1])))
    body, _ = promote(b, b.body, ARRAY.end, [], recomputes)
    assert not found(body, "local_load") + found(body, "local_store")
    assert len(found(body, "shuffle")) == shuffles
    (gather,) = found(body, "gather")
    assert np.array_equal(b.offset(gather.args[0]), 4 * (IDS[::-1] if recomputes else IDS))


def test_an_index_from_data_picks_from_the_whole_array(b):
    with counting(b, 3):
        value = b.effect("load", word(b, 1, IDS), b.true, attr=Transfer())  # not to be repeated
        store(b, IDS, through_local_memory(b, value, b("and", value, 63)))
    (pick,) = found(promote(b, b.body, ARRAY.end, [], False)[0], "pick")
    assert (pick.args[0].op, b.width(pick.args[0])) == ("load", ITEMS)


@pytest.mark.parametrize("result_is_used", [False, True])
def test_atomics_whose_results_are_unused_leave_the_loop_over_tiles(b, result_is_used):
    with counting(b, 3):
        old = store(b, b("and", load(b, IDS), 15), b.true, "atomic", operation="add")
        if result_is_used:
            b.effect("store", word(b, 2, IDS), b.true, old, attr=Transfer(), claim=Claim(4))
    body, _ = promote(b, b.body, 0, find_totals(b, b.body, 0), False)
    (atomic,) = found(body, "atomic")
    assert (atomic in loops(body)[0].body) == result_is_used


def test_only_loads_after_the_last_store_and_a_barrier_become_gathers(b):
    with counting(b, 3):
        address = b("add", local_segment(b), b.table(4 * IDS))
        put = b.effect("store", address, b.true, b.table(IDS), attr=Transfer())
        early = b.effect("load", address, b.true, attr=Transfer())
        b.effect("barrier")
        late = b.effect("load", address, b.true, attr=Transfer())
        store(b, IDS, b("add", early, late))
    settled = settled_loads(b.body, dict.fromkeys((put, early, late), ARRAY))
    assert settled == {late}
    body = stream(b, b.body, settled, 256)
    assert (len(found(body, "gather")), len(found(body, "load"))) == (1, 1)
    assert len(loops(body)[0].phis) == 2  # each tile has local memory of its own


def test_strip_mining_makes_a_loop_for_each_side_of_a_barrier(b):
    with counting(b, 3):
        store(b, IDS, value := b("fmul", load(b, IDS), load(b, IDS + 64)))
        b.effect("barrier")
        store(b, IDS + 64, value)
    body, frame_bytes = strip_mine(b, b.body, 16, 0)
    assert (len(loops(body)), frame_bytes) == (3, 4 * ITEMS)
    assert {b.width(gather) for gather in found(body, "gather")} == {16}


def test_a_strip_mined_loop_with_a_barrier_is_not_distributed(b):
    with counting(b, 3):
        loop = Loop(b.false)
        with b.inside(loop):
            store(b, IDS, b.table(IDS))
            b.effect("barrier")
            loop.condition = b.nonzero(
                b.effect("load", word(b, 1, 63 - IDS), b.true, attr=Transfer())
            )
    body, _ = strip_mine(b, b.body, 32, 0)
    assert len(loops(distribute(b, body))) == len(loops(body))


def test_a_shuffle_cannot_be_strip_mined(b):
    with counting(b, 3):
        store(b, IDS, b.shuffle([load(b, IDS)], 0 * IDS, IDS[::-1]))
    with pytest.raises(UnsuitableError, match="pass data"):
        strip_mine(b, b.body, 16, 0)


def test_each_vector_gets_its_own_copy_of_a_loop_that_data_ends(b):
    with counting(b, 3):
        loop = Loop(b.false)
        left = b.carry(loop, load(b, IDS), width=ITEMS)
        with b.inside(loop):
            left.after = b("shr", left.value, 1)
            loop.condition = b("gt", left.after, 5)
        store(b, IDS, left.after)
    assert len(loops(distribute(b, b.body))) == 1 + ITEMS // 16


def test_a_guard_that_updates_an_array_is_not_distributed(b):
    with counting(b, 3):
        value = load(b, IDS)
        with b.inside(ir.Guard(wanted := b("gt", value, 5))):
            args = word(b, 1, b("and", value, 15)), wanted, b.true
            b.effect("atomic", *args, attr=Transfer(operation="add"), claim=Claim(2))
    body, _ = promote(b, b.body, 0, find_totals(b, b.body, 0), False)
    assert len(found(distribute(b, body), "update")) == 1


def test_a_store_of_known_shape_is_one_transfer(b):
    with counting(b, 3):
        store(b, IDS // 16 * 1000 + IDS % 16, load(b, IDS))
    (block,) = found(make_blocks(b, b.body, 0), "store_block")
    assert (block.attr.items, block.attr.rectangles) == (16, ((0, 4, 4000),))


@pytest.mark.parametrize("seed", range(20))
def test_rectangles_cover_exactly_the_bytes_that_are_asked_for(seed):
    rng = np.random.RandomState(seed)
    item_bytes, pitch = int(rng.choice([1, 2, 4])), rng.randint(1, 200)
    items = (pitch * np.arange(rng.randint(1, 20))[:, None] + range(rng.randint(1, 50))).ravel()
    items = np.unique(items[rng.rand(len(items)) >= rng.choice([0, 0.05])])
    wanted = (item_bytes * items[:, None] + range(item_bytes)).ravel()
    runs = rectangles.rows_of(wanted, 64)
    for way in rectangles.layouts(runs, item_bytes, rectangles.MOST_STORE_GAP):
        moved = [
            offset + row * step + byte
            for block, _ in way
            for offset, rows, step in block.rectangles
            for row in range(rows)
            for byte in range(block.items * item_bytes)
        ]
        staged = np.concatenate([offsets[offsets != ANYTHING] for _, offsets in way])
        assert sorted(moved) == wanted.tolist()
        assert sorted(staged) == (item_bytes * items).tolist()


def test_splitting_makes_once_what_is_the_same_in_several_vectors(b):
    with counting(b, 3):
        store(b, IDS, b("fmul", load(b, IDS % 16), load(b, 100 + IDS // 16)))
    body = split(b, b.body, 100)
    assert sorted(b.width(gather) for gather in found(body, "gather")) == [0, 0, 0, 0, 16]
    assert len(found(body, "fmul")) == 4
    assert [b.width(gather) for gather in found(combine_loads(b, body), "gather")] == [16, 16]


def test_a_shuffle_by_a_constant_distance_is_a_rotation(b):
    with counting(b, 3):
        store(b, IDS, b.shuffle([load(b, IDS)], 0 * IDS, IDS // 16 * 16 + (IDS + 3) % 16))
    legal = legalise(b, split(b, b.body, 100)).body
    ir.verify(legal)
    rotations = [node for node in walk(legal) if isinstance(node, Value) and node.op == "rotate"]
    assert [rotation.args[1].constant for rotation in rotations] == [13] * 4


def test_ordering_finishes_one_vector_before_it_starts_the_next(b):
    with counting(b, 3) as tile:
        value = b("itof", b("add", tile, b.table(IDS)))
        terms = [b("fmul", value, b("itof", b("add", tile, n))) for n in range(20)]
        for term in terms:
            value = b("fadd", value, term)
        store(b, IDS, value)
    legal = legalise(b, split(b, b.body, 1000)).body
    before = pressure.estimate(legal, set())
    order(legal)
    ir.verify(legal)
    assert pressure.estimate(legal, set()) < 40 < before


@pytest.mark.parametrize("op", ir.FOLD)
def test_tables_fold_as_single_words_do(op):
    words = [0, 1, 31, 32, 0xFFFFFF, ir.SIGN - 1, ir.SIGN, ir.WORD]
    rows = list(itertools.product(words, repeat=ir.FOLD[op].__code__.co_argcount))
    folded = FOLD_TABLES[op](*np.array(rows).T) & ir.WORD
    assert folded.tolist() == [ir.FOLD[op](*row) & ir.WORD for row in rows]
