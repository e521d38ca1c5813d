"""The host's side of `printf`: turns the records that a kernel left into text.

The buffer is made of little-endian words. Word 0 counts the bytes that records asked for, which
may be more than there was room for; a record that did not fit is left as zeros. A record is its
length in words, the format's address, and for each argument a count of words and those words:
one for each element, or two, low first, for a 64-bit integer.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

MAX_FIELD = 4096  # a greater width or precision is cut to this
MAX_OUTPUT = 32 << 20  # the text is cut after this many bytes

# Text is held as Latin-1 until the end, because widths and precisions count bytes.
_CONVERSION = re.compile(
    r"%(?:%|(?P<flags>[-+ #0]{0,16})(?P<width>\*|[1-9][0-9]{0,15})?"
    r"(?:\.(?P<precision>\*|[0-9]{0,16}))?(?:v(?P<elements>[2348]|16))?"
    r"(?P<length>hh|hl|h|ll|l|z|t|j)?(?P<kind>[diouxXfFeEgGaAcsp]))"
)
_INTEGER_BITS = {"hh": 8, "h": 16, "l": 64, "ll": 64, "j": 64}


def render(buffer: bytes, data: bytes, data_address: int) -> str:
    """Return what the kernel printed. Formats and strings lie in `data`, at `data_address`.

    Any bytes are safe. A conversion that is malformed or lacks its argument prints as it stands.
    """
    strings = _Strings(data.decode("latin-1"), data_address)
    pieces = []
    size = 0
    for address, arguments in _records(buffer):
        for piece in _format(strings.at(address) or "", arguments, strings):
            pieces.append(piece)
            size += len(piece)
            if size >= MAX_OUTPUT:
                return _decode(pieces)[:MAX_OUTPUT]
    return _decode(pieces)


def _decode(pieces: list[str]) -> str:
    return "".join(pieces).encode("latin-1").decode(errors="replace")


@dataclass(frozen=True)
class _Strings:
    text: str
    address: int

    def at(self, address: int, limit: int | None = None) -> str | None:
        start = address - self.address
        if not 0 <= start < len(self.text):
            return None
        stop = len(self.text) if limit is None else start + limit
        end = self.text.find("\0", start, stop)
        return self.text[start : stop if end < 0 else end]


def _records(buffer: bytes) -> Iterator[tuple[int, Iterator[Sequence[int]]]]:
    asked = int.from_bytes(buffer[:4], "little")
    used = buffer[4 : 4 + asked]
    words = struct.unpack_from(f"<{len(used) // 4}I", used)
    start = 0
    while start < len(words) and 2 <= words[start] <= len(words) - start:
        end = start + words[start]
        yield words[start + 1], _arguments(words[start + 2 : end])
        start = end


def _arguments(words: Sequence[int]) -> Iterator[Sequence[int]]:
    start = 0
    while start < len(words) and 0 < words[start] < len(words) - start:
        end = start + 1 + words[start]
        yield words[start + 1 : end]
        start = end


def _format(text: str, arguments: Iterator[Sequence[int]], strings: _Strings) -> Iterator[str]:
    position = 0
    for match in _CONVERSION.finditer(text):
        yield text[position : match.start()]
        position = match.end()
        yield "%" if match[0] == "%%" else _convert(match, arguments, strings)
    yield text[position:]


def _convert(match: re.Match[str], arguments: Iterator[Sequence[int]], strings: _Strings) -> str:
    def number(text: str) -> int:
        return _signed(next(arguments, [0])[0], 32) if text == "*" else int(text or 0)

    width = number(match["width"] or "")
    precision = -1 if match["precision"] is None else number(match["precision"])
    field = _Field(
        flags=match["flags"] + "-" * (width < 0),
        width=min(abs(width), MAX_FIELD),
        precision=None if precision < 0 else min(precision, MAX_FIELD),
        kind=match["kind"],
    )
    words = next(arguments, ())
    size, extra = divmod(len(words), int(match["elements"] or 1))
    if extra or size not in (1, 2, 4):  # a long long has 128 bits, of which %ll shows 64
        return match[0]
    length = match["length"] if field.kind in "diouxX" else ""
    bits = min(_INTEGER_BITS.get(length, 32), 32 * size)
    values = (words[i] | words[i + (size > 1)] << 32 for i in range(0, len(words), size))
    return ",".join(field.show(value % (1 << bits), bits, strings) for value in values)


def _signed(value: int, bits: int) -> int:
    return value - (value >> (bits - 1) << bits)


@dataclass(frozen=True)
class _Field:
    flags: str
    width: int
    precision: int | None
    kind: str

    def show(self, value: int, bits: int, strings: _Strings) -> str:
        match self.kind:
            case "c":
                return self._pad("", chr(value & 0xFF))
            case "s":
                text = strings.at(value, self.precision)
                return self._pad("", "(null)" if text is None else text)
            case "p":
                return self._pad("", f"0x{value:08x}")
            case "d" | "i":
                number = _signed(value, bits)
                return self._integer(self._sign(number < 0), str(abs(number)))
            case "u" | "o" | "x" | "X":
                prefix = f"0{self.kind}" if value and "#" in self.flags else ""
                digits = format(value, self.kind.replace("u", "d"))
                return self._integer(prefix if self.kind in "xX" else "", digits)
        text = self._real(struct.unpack("<f", struct.pack("<I", value))[0])
        return text.upper() if self.kind.isupper() else text

    def _sign(self, negative: bool) -> str:
        return "-" if negative else next((flag for flag in "+ " if flag in self.flags), "")

    def _pad(self, prefix: str, body: str, *, zeros: bool = False) -> str:
        if "-" in self.flags:
            return (prefix + body).ljust(self.width)
        if zeros and "0" in self.flags:
            return prefix + body.rjust(self.width - len(prefix), "0")
        return (prefix + body).rjust(self.width)

    def _integer(self, prefix: str, digits: str) -> str:
        if self.precision is not None:
            digits = digits.lstrip("0").rjust(self.precision, "0")
        if self.kind == "o" and "#" in self.flags and not digits.startswith("0"):
            digits = "0" + digits
        return self._pad(prefix, digits, zeros=self.precision is None)

    def _real(self, value: float) -> str:
        sign = self._sign(math.copysign(1, value) < 0 and not math.isnan(value))
        if not math.isfinite(value):
            return self._pad(sign, str(abs(value)))
        if self.kind in "aA":
            return self._pad(f"{sign}0x", self._hexadecimal(abs(value)), zeros=True)
        precision = 6 if self.precision is None else self.precision
        style = f"{'#' * ('#' in self.flags)}.{precision}{self.kind.lower()}"
        return self._pad(sign, format(abs(value), style), zeros=True)

    def _hexadecimal(self, value: float) -> str:
        fraction, exponent = math.frexp(value) if value else (0, 1)
        places = 6 if self.precision is None else self.precision
        digits = f"{round(Fraction(2 * fraction) * 16**places):0{places + 1}x}"
        after = digits[1:].rstrip("0") if self.precision is None else digits[1:]
        point = "." if after or "#" in self.flags else ""
        return f"{digits[0]}{point}{after}p{exponent - 1:+}"
