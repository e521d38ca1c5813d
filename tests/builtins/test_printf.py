import ctypes
import random
import struct

import pytest

from vc4rt.qpu import printf

BASE = 0x1000


def words(value):
    if isinstance(value, list):
        return [word for element in value for word in words(element)]
    if isinstance(value, float):
        return list(struct.unpack("<I", struct.pack("<f", value)))
    if isinstance(value, ctypes.c_int64):
        return [value.value % 2**32, value.value % 2**64 >> 32]
    return [value % 2**32]


def record(address, *arguments):
    body = [word for value in arguments for word in (len(words(value)), *words(value))]
    return struct.pack(f"<{len(body) + 2}I", len(body) + 2, address, *body)


def buffer(*records, lost=0):
    return struct.pack("<I", sum(map(len, records)) + lost) + b"".join(records)


def show(text, *arguments):
    """BASE is the address of the string "héllo"."""
    data = f"héllo\0{text}\0".encode()
    return printf.render(buffer(record(BASE + 7, *arguments)), data, BASE)


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("100%% ünï", [], "100% ünï"),
        ("%2.2v4hlf", [[1.0, 2.0, 3.0, 4.0]], "1.00,2.00,3.00,4.00"),
        ("%#v4hhx", [[0xFA, 0xFB, 0xFC, 0xFD]], "0xfa,0xfb,0xfc,0xfd"),
        ("%v3hhd|%3v2hd", [[255, 1, 128], [65535, 7]], "-1,1,-128| -1,  7"),
        ("%v2ld", [[ctypes.c_int64(-5), ctypes.c_int64(2**40)]], "-5,1099511627776"),
        ("%lu %zu %ld", [7, 8, -1], "7 8 -1"),
        ("%s|%-8s|%.1s|%s", [BASE, BASE, BASE, 0], "héllo|héllo  |h|(null)"),
        ("%c%3c %p", [65, 66, 0xC0001000], "A  B 0xc0001000"),
        ("%*d|%*d|%.*f", [3, 1, -3, 2, 1, 0.25], "  1|2  |0.2"),
        ("%f %05F %f", [-float("nan"), float("inf"), -0.0], "nan   INF -0.000000"),
        ("%d %d", [1], "1 %d"),
        ("%v4hld %y %", [[1, 2, 3]], "%v4hld %y %"),
    ],
)
def test_conversions(text, arguments, expected):
    assert show(text, *arguments) == expected


def test_scalars_print_as_the_c_library_prints_them():
    rng = random.Random(1)
    snprintf, out = ctypes.CDLL(None).snprintf, ctypes.create_string_buffer(256)
    snprintf.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p]
    for _ in range(5000):
        kind = rng.choice("diouxXfFeEgGaA")
        if kind in "diouxX":
            length = rng.choice(["", "h", "hh", "l"])
            value = rng.choice([0, rng.randrange(-(2**63), 2**63) >> rng.randrange(64)])
            ours = theirs = ctypes.c_int64(value)
        else:
            length = ""
            value = rng.choice([0, 1.5, 1e5, rng.gauss(0, 1) * 10 ** rng.randint(-9, 9)])
            ours = ctypes.c_float(value).value
            theirs = ctypes.c_double(ours)
        flags = "".join(rng.sample("-+ #0", rng.randrange(4)))
        size = rng.choice(["", "1", "14"]) + rng.choice(["", ".", ".0", ".3", ".12"])
        text = f"%{flags}{size}{length}{kind}"
        snprintf(out, len(out), text.encode(), theirs)
        assert show(text, ours) == out.value.decode(), (text, value)


def test_records_print_in_order_up_to_the_first_that_did_not_fit():
    full = buffer(record(BASE, 1), record(BASE, 2), lost=160) + bytes(8)
    assert printf.render(full, b"%d\n\0", BASE) == "1\n2\n"


def test_what_an_earlier_launch_left_is_not_printed():
    assert printf.render(buffer(record(BASE, 1)) + record(BASE, 2), b"%d\0", BASE) == "1"


def test_fields_and_the_whole_text_are_bounded():
    assert len(show("%999999999999d", 1)) == printf.MAX_FIELD
    assert len(show("%.*f", 2**31 - 1, 1.0)) == printf.MAX_FIELD + 2
    flood = buffer(*[record(BASE)] * 10_000)
    assert len(printf.render(flood, b"x" * 2**20, BASE)) == printf.MAX_OUTPUT


def test_damaged_buffers_and_formats_print_no_more_than_their_fields_allow():
    rng = random.Random(2)
    for _ in range(3000):
        data = bytes(rng.choices(b"%%%%*.0139v24hl#-dxfgaAscp\0\xff", k=24))
        values = [rng.choice([BASE + 3, rng.getrandbits(32), [1, 2]]) for _ in range(4)]
        damaged = bytearray(buffer(record(BASE, *values)))
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        text = printf.render(bytes(damaged[: rng.randrange(2 * len(damaged))]), data, BASE)
        assert len(text) < 9 * printf.MAX_FIELD
