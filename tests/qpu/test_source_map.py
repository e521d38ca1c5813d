"""The origin of each instruction survives a binary, and a profile adds up by it."""

import random
import zlib
from dataclasses import replace

import numpy as np
import pytest

from vc4rt.qpu import claims
from vc4rt.qpu.costs import by_line_and_cause
from vc4rt.qpu.executable import Code
from vc4rt.qpu.location import Location
from vc4rt.qpu.origins import UNKNOWN, Cause, Origin
from vc4rt.qpu.source_map import SharedRoutine, SourceMap
from vc4rt.qpu.timing import Estimate


def code(count, **fields):
    return Code(bytes(8 * count), (), 0, **fields)


def random_map(rng):
    locations = [None]
    for _ in range(20):
        file, line = rng.choice(["é.cl", "a b.h"]), rng.randrange(99)
        locations.append(Location(file, line, 3, "f", rng.choice(locations), rng.random() < 0.2))
    origins = tuple(Origin(rng.choice(locations), rng.choice(list(Cause))) for _ in range(50))
    return SourceMap(origins, (SharedRoutine(range(40, 50), (3, 17)),))


def test_round_trip():
    for seed in range(50):
        made = random_map(random.Random(seed))
        assert SourceMap.of(code(50, source_map=made.pack())) == made


def test_a_damaged_map_is_still_one_origin_for_each_instruction():
    rng = random.Random(0)
    text = zlib.decompress(random_map(rng).pack())
    for _ in range(500):
        damaged = bytearray(text)
        damaged[rng.randrange(len(text))] = rng.choice(b'019-e.,[]"n')
        assert len(SourceMap.of(code(50, source_map=zlib.compress(damaged))).origins) == 50
    infinite = zlib.compress(b'{"locations": [["", 1e999, 0, "", 0, false]]}')
    for packed in (b"", b"noise", infinite):
        assert SourceMap.of(code(2, source_map=packed)).origins == (UNKNOWN, UNKNOWN)


def test_the_lines_of_format_1_are_read():
    assert SourceMap.of(code(2, lines=(0, 7))).origins == (UNKNOWN, Origin(Location("", 7)))


def test_a_shared_routine_is_charged_to_its_callers_by_their_calls():
    first, second = Origin(Location("k.cl", 1)), Origin(Location("k.cl", 2), Cause.LOCAL_MEMORY)
    origins = first, second, UNKNOWN, Origin(cause=Cause.SCATTER)
    packed = SourceMap(origins, (SharedRoutine(range(2, 4), (0, 1)),)).pack()
    runs, seconds = np.array([1, 3, 4, 4]), np.array([1.0, 3.0, 8.0, 40.0])
    estimate = Estimate(bytes(32), runs, seconds, np.zeros(4, bool), code(4, source_map=packed))
    found = [(cost.line, cost.cause, cost.seconds) for cost in by_line_and_cause(estimate)]
    assert found == [(2, Cause.LOCAL_MEMORY, 39), (1, Cause.SCATTER, 10), (1, Cause.NONE, 3)]
    (whole,) = by_line_and_cause(replace(estimate, compiled=None))
    assert whole.seconds == pytest.approx(52)


def test_claims_round_trip_until_their_numbers_run_out():
    made = [claims.Claim(reach, 4) for reach in range(1, 300)]
    packed = claims.pack([claims.NO_CLAIM, *made, claims.CALLERS_CLAIM])
    assert claims.is_well_formed(packed, 301) and not claims.is_well_formed(packed, 300)
    read = [claims.claim_at(packed, index, link_offset=8 * 6) for index in range(301)]
    assert read == [claims.NO_CLAIM, *made[:254], *[claims.NO_CLAIM] * 45, made[1]]
