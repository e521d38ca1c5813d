"""The frame decoder, on seeded streams."""

import random
import struct

import pytest

from vc4rt.remote import frames

LIMIT = frames.MAX_REQUEST_BYTES


def value(rng, depth=0):
    makers = [
        lambda: None,
        lambda: rng.getrandbits(64),
        rng.random,
        lambda: rng.randbytes(rng.choice([0, 5, 20_000 >> 3 * depth])),
        lambda: rng.choice(["", "naïve", "lone \udcff"]),
        lambda: tuple(value(rng, depth + 1) for _ in range(rng.randrange(4 - depth))),
    ]
    return rng.choice(makers)()


def encode(sent):
    return b"".join(frames.head(message, len(data), LIMIT) + data for message, data in sent)


def decode(stream, rng):
    decoder, found, rest = frames.Decoder(LIMIT), [], memoryview(stream)
    while rest:
        space = decoder.space()
        count = min(len(space), len(rest), rng.choice([1, 7, 9, 1000, 1 << 20]))
        assert count
        space[:count], rest = rest[:count], rest[count:]
        found += decoder.received(count)
    return [(message, bytes(payload)) for message, payload in found]  # only now, as they must last


def traffic(rng):
    sizes = [0, 0, 1, 100, 16_370 + rng.randrange(20), 100_000]
    return [(value(rng), rng.randbytes(rng.choice(sizes))) for _ in range(rng.randrange(1, 12))]


def test_frames_survive_being_cut_anywhere():
    for seed in range(300):
        sent = traffic(rng := random.Random(seed))
        assert decode(encode(sent), rng) == sent, seed


def test_a_payload_goes_to_its_place_until_that_is_withdrawn():
    for seed in range(100):
        data = (rng := random.Random(seed)).randbytes(50_000)
        target, rest = bytearray(len(data)), memoryview(encode([("read", data)]))
        decoder, kept = frames.Decoder(LIMIT, lambda *_, place=target: memoryview(place)), None
        while rest:
            count = min(len(decoder.space()), len(rest), rng.randrange(20, 20_000))
            decoder.space()[:count], rest = rest[:count], rest[count:]
            found = decoder.received(count)
            if rng.random() < 0.2 and not kept:
                decoder.withdraw()
                kept = bytes(target)
        ((_, tail),) = found
        assert target[: len(data) - len(tail)] + tail == data, seed
        assert target == kept if kept else not tail, seed


def test_damage_gives_frames_or_a_protocol_error_and_spares_what_came_before():
    refused = 0
    for seed in range(200):
        first, rest = traffic(rng := random.Random(seed)), bytearray(encode(traffic(rng)))
        for _ in range(3):
            rest[rng.randrange(min(len(rest), 24))] = rng.randrange(256)
        try:
            assert decode(encode(first) + rest, rng)[: len(first)] == first, seed
        except frames.ProtocolError:
            refused += 1
    assert 40 < refused < 200


@pytest.mark.parametrize(
    ("stream", "complaint"),
    [
        (struct.pack("<II", LIMIT + 1, 0), "a message has 262,145 bytes"),
        (struct.pack("<II", 1, 1 << 31), "a payload has"),
        (struct.pack("<II", 0, 0), "not valid msgpack"),
        (struct.pack("<II", 100_001, 0) + b"\x91" * 100_000 + b"\0", "not valid msgpack"),
        (struct.pack("<II", 5, 0) + b"\xdd\xff\xff\xff\xff", "not valid msgpack"),
    ],
    ids=["message", "payload", "empty", "nesting", "array"],
)
def test_limits(stream, complaint):
    with pytest.raises(frames.ProtocolError, match=complaint):
        decode(stream, random.Random(0))


def test_the_bytes_of_protocol_1():
    assert frames.greeting().endswith(b" protocol 1\n")
    assert frames.head(("ping", 7), 2, LIMIT) == b"\7\0\0\0\2\0\0\0\x92\xa4ping\7"
