"""No words at all can harm the host, or write outside the launch's writable memory."""

import random
from functools import cache

import numpy as np
import pytest

from tests.fast_engine import programs
from tests.fast_engine.rig import BUFFER_BYTES, Rig
from vc4rt import Error
from vc4rt.qpu.executable import Code

MOST_INSTRUCTIONS = 30_000
GENERATE = cache(programs.generate)
VALUES = programs.inputs(0)


def damaged(seed):
    """Return a good program with some bits flipped, which gets much further than noise does."""
    rng = random.Random(seed)
    code = bytearray(GENERATE(seed % 50, pieces=12))
    for _ in range(rng.choice([1, 3, 10])):
        code[rng.randrange(len(code))] ^= 1 << rng.randrange(8)
    return bytes(code)


def noise(seed):
    rng = random.Random(seed)
    return rng.randbytes(rng.randrange(400))


def outcome(tier, code, qpus=1, **changes):
    """Return the error or the count, and the memory. Return None for code that may be endless."""
    rig = Rig(tier, threads=3)
    rig.words[: len(VALUES)] = VALUES
    guarded = rig.ram.data[BUFFER_BYTES:].copy()
    execution = rig.start(code, qpus, **changes)
    try:
        while not (ended := execution.advance(0.001)):
            if execution.counters.instructions > MOST_INSTRUCTIONS:
                break
        result = execution.counters.instructions
        result = result if ended and result <= MOST_INSTRUCTIONS else None
    except Error as error:
        result = error.message
    assert np.array_equal(rig.ram.data[BUFFER_BYTES:], guarded)
    return result and (result, rig.words.tobytes())


@pytest.mark.parametrize("seeds", [range(300), pytest.param(range(20_000), marks=pytest.mark.long)])
def test_the_interpreter_survives(seeds):
    for seed in seeds:
        outcome("interpreted", noise(seed))
        outcome("interpreted", damaged(seed), qpus=1 + seed % 12, independent=seed % 5 == 0)


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(300), marks=pytest.mark.long)])
def test_translated_code_ends_as_interpreted_code_does(seeds):
    compared = 0
    for seed in seeds:
        for code in (noise(seed), damaged(seed)):
            interpreted, translated = outcome("interpreted", code), outcome("translated", code)
            assert interpreted == translated or None in (interpreted, translated), seed
            compared += None not in (interpreted, translated)
    assert compared >= 1.5 * len(seeds)  # so that endless code cannot hide every difference


def test_no_claims_can_harm_the_host_or_widen_what_code_may_touch():
    for seed in range(200):
        rng, code = random.Random(seed), damaged(seed)
        count = rng.choice([0, 1, 3, 254, 255, 2**32 - 1])
        size = 8 * min(count, 300) + len(code) // 8 + rng.choice([0, 0, 0, -1, 9])
        claims = count.to_bytes(4, "little") + rng.randbytes(size)
        outcome("interpreted", code, compiled=Code(code, (), 0, claims=claims), buffers=seed % 40)
