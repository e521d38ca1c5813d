import random
import struct
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vc4rt.errors import Error, ErrorCode
from vc4rt.qpu import isa
from vc4rt.qpu.assembler import assemble
from vc4rt.qpu.disassembler import disassemble

# Worked out from the field tables of docs/internals/qpu.md.
ENCODINGS = {
    "nop": 0x100009E7_009E7000,
    "nop; end": 0x300009E7_009E7000,
    "nop; ldtmu0": 0xA00009E7_009E7000,
    "mov ra1, unif": 0x10020067_15827D80,
    "mov rb1, unif": 0x10021067_15827D80,
    "add r0, r1, 4": 0xD0020827_0C9C43C0,
    "nop; fmul r0, r1, r2": 0x100049E0_209E700A,
    "nop; mov r0, r1 >> 1": 0xD00049E0_809F1009,
    "ldi r0, 0x12345678": 0xE0020827_12345678,
    "sacq 9": 0xE80009E7_00000019,
    "srel 1": 0xE80009E7_00000001,
    "bra ra0": 0xF0F409E7_00000000,
    "brr.any_zc -64": 0xF03809E7_FFFFFFC0,
}


@pytest.mark.parametrize(("text", "word"), ENCODINGS.items())
def test_known_encodings(text, word):
    assert assemble(text) == struct.pack("<Q", word)
    assert disassemble(struct.pack("<Q", word)).strip() == text


@pytest.mark.parametrize(
    "text",
    [
        "fadd.ns.sf ra3.16a, ra2.16b, rb7; fmul.cc r1, r4, r5; ldtmu1",
        "itof r0, r4.8d; fmul vpm.8888c, r1, r2",
        "sub rb0, r0, 0.125; mov ra0.8as, r2",
        "add r0, r0, -13; v8adds r1, r2, r3 >> 3",
        "nop; mov.sf r5rep, r0 >> r5",
        "add r0, unif, ra1",
        "mov r0@b, unif@b",
        "ldi.zs ra0, 7; ldi.zc rb0, 7",
        "nop; ldi r1, 1",
        "ldi r0, [0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3]",
        "ldi r0, [0, 1, -2, -1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -1]",
        "brr rb4, ra2, ra6 + 800",
        "nop {raddr_a=32}",
        ".word 0x100009e7099e7000",
    ],
)
def test_text_round_trips(text):
    assert disassemble(assemble(text)).strip() == text


def test_any_word_round_trips():
    rng = random.Random(0)
    code = rng.randbytes(8 * 4000)
    assert assemble(disassemble(code)) == code


def test_every_value_of_every_field_round_trips():
    program = []
    for text in ("add ra0, ra1, rb2; fmul rb3, r4, r0", "nop", "ldi r0, 5", "sacq 1", "brr 0"):
        (instruction,) = isa.decode_all(assemble(text))
        for name in instruction.__match_args__:
            for value in range(64):
                try:
                    isa.encode(changed := replace(instruction, **{name: value}))
                except ValueError:
                    break
                program.append(changed)
    code = isa.encode_all(program)
    assert assemble(disassemble(code)) == code


def test_labels_count_from_the_end_of_the_delay_slots():
    code = assemble("top: brr done\nbrr top\nnop\nnop\nnop\ndone:\nnop")
    assert [branch.immediate for branch in isa.decode_all(code)[:2]] == [8, -40]
    assert disassemble(code).startswith("L0:\n    brr L5\n    brr L0\n")


def test_comments_are_kept_out_of_the_code():
    code = assemble("nop\nnop")
    listing = disassemble(code, ["line 3\nnop", ""])
    assert "# line 3 nop" in listing
    assert assemble(listing) == code


def test_a_file_from_another_editor():
    assert assemble("\ufeffa:\tmov\tr0,r1 # café\r\n\r\n brr a\r\n") == assemble(
        "a: mov r0, r1\nbrr a"
    )


def test_an_operation_finds_its_alu():
    assert assemble("fmul r0, r1, r2; add r1, r2, r3") == assemble(
        "add r1, r2, r3; fmul r0, r1, r2"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("frob r0, r1", "unknown operation 'frob'"),
        ("add r0, r1", "takes 3 operands"),
        ("mov r4, r0", "unknown destination 'r4'"),
        ("add r0, ra0, ra1", "cannot read ra0, ra1"),
        ("add r0, rb1, 1", "cannot read rb1, 1"),
        ("add r0, r0, 1; ldtmu0", "cannot read"),
        ("mov r0, rb17 >> 1", "cannot read"),
        ("add r0, ra0, ra0.8a", "both whole and unpacked"),
        ("mov r0, r1.8a", "only file A and r4"),
        ("mov r0, 100", "load it with ldi"),
        ("mov ra0, r0; mov ra1, r0", "same register file"),
        ("mov rb0.8a, r0", "only a write to file A"),
        ("add r0, r0, r0; sub r1, r1, r1", "no ALU is left for sub"),
        ("add r0, r0, r0; fmul.sf r1, r1, r1", "sets flags only"),
        ("add r0, r0, r0 >> 1", "only the mul ALU"),
        ("ldi r0, 1; ldi r1, 2", "conflicts"),
        ("ldi r0, 0x100000000", "is not from"),
        ("ldi r0, 1.0e99", "not a 32-bit float"),
        ("ldi r0, [1, 2]", "16 values"),
        ("brr nowhere", "unknown label 'nowhere'"),
        ("bra start", "use brr"),
        ("bra rb0", "ra0 to ra31"),
        ("start: nop", "already in use"),
        ("sacq 16", "is not from 0 to 15"),
        ("nop {pack=16}", "does not fit"),
        ("nop {colour=1}", "no field 'colour'"),
    ],
)
def test_an_error_names_its_line_and_cause(text, cause):
    with pytest.raises(Error) as caught:
        assemble(f"start: nop\n# a comment\n{text}\n")
    assert caught.value.code == ErrorCode.INVALID_VALUE
    assert caught.value.message.startswith("line 3: ")
    assert cause in caught.value.message


TOKENS = "add mov ldi brr sacq nop end .word r0 ra1 rb2 unif .8a .sf @ 1 1.5 - + , ; >> [ ] { } = :"


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from([*TOKENS.split(), " ", " ", " "]), max_size=12).map("".join))
def test_any_text_assembles_or_is_refused(text):
    try:
        code = assemble(text)
    except Error as error:
        assert error.message.startswith("line 1: ")
    else:
        assert assemble(disassemble(code)) == code


def test_a_part_of_an_instruction_is_refused():
    with pytest.raises(Error, match="not 9 bytes"):
        disassemble(bytes(9))
