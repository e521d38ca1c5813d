import numpy as np
import pytest

from tests.sim.rig import LANES, Rig, compute, load, store, vdr, vdw
from vc4rt.errors import Error, ErrorCode
from vc4rt.videocore.machine import Region


def gather(address):
    return f"ldi tmu0_s, {address}\nnop; ldtmu0\n"


def put(address, operand):
    return f"ldi vw_setup, 0x1a3f\nmov vpm, {operand}\n" + store(address, vdw(items=1, y=63))


def filled_rig():
    """Return a rig, and text that fills the VPM with the buffer's first 1024 words: 0, 1, 2..."""
    rig = Rig()
    rig.words[:1024] = np.arange(1024)
    return rig, "".join(load(rig.base + 64 * y, vdr(rows=16, y=y)) for y in range(0, 64, 16))


def test_gathers_queue_up_and_ignore_the_low_address_bits():
    rig = Rig()
    rig.words[:64] = np.arange(100, 164)
    rig.run(f"""
        ldi r1, {rig.base + 3}
        shl r0, elem_num, 3
        add tmu1_s, r0, r1
        mov tmu1_s, r1
        ldi vw_setup, 0x1a00
        nop; ldtmu1
        mov r0, r4; ldtmu1  # still reads the first result
        mov vpm, r0
        mov vpm, r4
        {store(rig.base, vdw(rows=2))}
    """)
    assert rig.words[:32].tolist() == [*range(100, 132, 2), *[100] * 16]


def test_uniforms_stream_and_can_be_moved():
    rig = Rig()
    rig.words[:2] = 30, 40
    text = "mov r0, unif\nmov unif_addr, unif\nnop\nnop\nmov -, unif\nadd r0, r0, unif\n"
    rig.run(text + put(rig.base, "r0"), [(2, rig.base)])
    assert rig.words[0] == 42


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        (0xA05, 80 + LANES),  # words of row 5
        (0x215, 256 + 5 + 16 * LANES),  # words of column 5, from row 16
        (0xD00 | 20 << 1, 320 + LANES),  # the low half of each word of row 20
        (0xC00 | 20 << 2 | 1, 0 * LANES + 1),  # byte 1 of each
        (0x900 | 1 << 1 | 1, np.stack([24 + LANES[:8], 0 * LANES[:8]], 1).ravel()),
        (0x800 | 1 << 2 | 2, [24, 0, 0, 0, 25, 0, 0, 0, 26, 0, 0, 0, 27, 0, 0, 0]),
        (0x000 | 3 << 2 | 1, [67, 0, 0, 0, 83, 0, 0, 0, 99, 0, 0, 0, 115, 0, 0, 0]),
    ],
)
def test_vpm_layouts(setup, expected):
    rig, fill = filled_rig()
    read = f"ldi vr_setup, {1 << 20 | setup}\nldi vw_setup, 0xa00\nmov vpm, vpm"
    rig.run(fill + read + store(rig.base, vdw()))
    assert rig.words[:16].tolist() == list(expected)


def test_vpm_addresses_stride_and_wrap():
    rig, fill = filled_rig()
    read = f"ldi vr_setup, {2 << 20 | 5 << 12 | 0xA00 | 62}\nmov -, vpm\nmov r0, vpm\n"
    rig.run(fill + read + put(rig.base, "r0"))
    assert rig.words[0] == 3 * 16


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("first", [0, 1, 5, 15])
def test_narrow_stores_start_at_any_item(size, first):
    rig = Rig()
    x, part = divmod(first, 4 // size)
    setup = vdw(items=16 - first, x=x, modew=4 // size + part)
    write = f"ldi vw_setup, {0x800 | size // 2 << 8}\nadd vpm, elem_num, 1"
    rig.run(write + store(rig.base + 3 * size, setup))
    items = rig.bytes.view(f"u{size}")[:20].tolist()
    assert items == [0] * 3 + [*range(first + 1, 17)] + [0] * (first + 1)


def test_stores_of_blocks():
    rig, fill = filled_rig()
    out = rig.base + 4096
    rig.run(
        fill
        + store(out, vdw(rows=2, items=3, y=1, x=2), gap=4)
        + store(out + 64, vdw(rows=2, items=3, y=1, x=2, horizontal=0), gap=4)
    )
    assert rig.words[1024:1032].tolist() == [18, 19, 20, 0, 34, 35, 36, 0]
    assert rig.words[1040:1048].tolist() == [18, 34, 50, 0, 19, 35, 51, 0]


def test_a_store_gap_has_sixteen_bits():
    rig = Rig(size=1 << 17)
    rig.run("ldi vw_setup, 0x1a00\nmov vpm, 1\nmov vpm, 2" + store(rig.base, vdw(2, 1), gap=0xFFFC))
    assert rig.words[[0, 0x4000]].tolist() == [1, 2]


def test_a_load_pitch_has_fourteen_bits():
    rig = Rig()
    rig.words[[0, 3072]] = 1, 2
    text = load(rig.base, vdr(rows=2, mpitch=0)) + store(rig.base, vdw(2, 1))
    rig.run(f"ldi vr_setup, {9 << 28 | 12288}\n{text}")
    assert rig.words[:2].tolist() == [1, 2]
    with pytest.raises(Error, match="pitch of 16384 bytes"):
        rig.run(f"ldi vr_setup, {9 << 28 | 16384}\n{text}")


def test_a_vertical_load_with_a_long_pitch():
    rig, fill = filled_rig()
    block = load(rig.base, vdr(rows=2, items=3, x=1, vertical=1, vpitch=4, mpitch=0))
    rig.run(fill + f"ldi vr_setup, {9 << 28 | 400}\n" + block + store(rig.base, vdw(8, 1, x=1)))
    assert rig.words[:8].tolist() == [0, 1, 2, 49, 100, 101, 102, 113]


def test_a_missing_dma_wait_shows():
    rig = Rig()
    rig.run(f"""
        ldi vw_setup, 0xa00
        mov vpm, 1
        ldi vw_setup, {vdw()}
        ldi vw_addr, {rig.base}
        mov vpm, 2
        mov -, vw_wait
    """)
    assert rig.words[0] == 2


def test_stores_may_follow_each_other_without_a_wait():
    rig = Rig()
    first = f"ldi vw_setup, 0xa00\nmov vpm, 1\nldi vw_setup, {vdw()}\nldi vw_addr, {rig.base}"
    rig.run(first + store(rig.base + 64, vdw()))
    assert rig.words[:33].tolist() == [1] * 32 + [0]


@pytest.mark.parametrize(("cached", "seen"), [(0, 5), (60, 5), (64, 7)])
@pytest.mark.parametrize("through", ["tmu", "uniforms"])
def test_a_line_that_was_read_before_a_store_is_stale(through, cached, seen):
    rig = Rig()
    rig.words[0] = 5
    read = {
        "tmu": gather(rig.base) + "mov r0, r4\n",
        "uniforms": f"ldi unif_addr, {rig.base}\nnop\nnop\nmov r0, unif\n",
    }[through]
    rig.run(
        gather(rig.base + cached)
        + put(rig.base, 6)
        + put(rig.base, 7)
        + read
        + put(rig.base + 256, "r0")
    )
    assert rig.words[[0, 64]].tolist() == [7, seen]


def test_dma_and_a_new_launch_see_what_was_stored():
    rig = Rig()
    copy = load(rig.base, vdr()) + store(rig.base + 64, vdw())
    rig.run(gather(rig.base) + put(rig.base, 7) + copy)
    rig.run(gather(rig.base) + put(rig.base + 128, "r4"))
    assert rig.words[[16, 32]].tolist() == [7, 7]


@pytest.mark.parametrize(("strict", "rivals", "seen"), [(False, 3, 0), (False, 4, 7), (True, 8, 0)])
def test_only_the_real_cache_evicts(strict, rivals, seen):
    rig = Rig(strict=strict, size=1 << 17)
    others = "".join(gather(rig.base + 8192 * (n + 1)) for n in range(rivals))
    text = gather(rig.base) + put(rig.base, 7) + others + gather(rig.base)
    rig.run(text + put(rig.base + 64, "r4"))
    assert rig.words[16] == seen


def test_only_hand_written_code_may_leave_the_stride_unset():
    text = f"ldi vw_setup, {vdw(rows=2)}\nldi vw_addr, {Rig().base}\nmov -, vw_wait"
    with pytest.raises(Error, match="stride word that this QPU has not written"):
        Rig().run(text)
    rig = Rig(strict=False)
    rig.run("ldi vw_setup, 0x1a00\nmov vpm, 1\nmov vpm, 2\n" + text)
    assert rig.words[15:17].tolist() == [1, 2]


BASE = Rig().base


@pytest.mark.parametrize(
    ("text", "access", "offset"),
    [
        (gather(BASE + 12), "TMU load", 12),
        (gather(0), "TMU load", -BASE),
        (f"ldi r0, {BASE}\nshl r1, elem_num, 3\nadd tmu0_s, r0, r1", "TMU load", 16),
        (load(BASE + 4, vdr()), "DMA load", 64),
        (store(BASE + 8, vdw(items=3, modew=4)), "DMA store", 10),
        (store(BASE, vdw(rows=2, items=1), gap=60), "DMA store", 64),
        (store(BASE + 128, vdw(items=1)), "DMA store", 128),
        (f"ldi unif_addr, {BASE + 12}\nnop\nnop\nmov r0, unif", "uniform read", 12),
    ],
)
def test_an_access_outside_the_regions_faults_and_changes_nothing(text, access, offset):
    rig = Rig()
    rig.regions = [Region(BASE, 10, True), Region(BASE + 128, 64, False)]
    with pytest.raises(Error, match=f"{access} at address {BASE + offset:#010x}") as caught:
        rig.run(text)
    assert caught.value.code == ErrorCode.OUT_OF_RESOURCES
    assert not rig.bytes.any()


def test_accesses_up_to_the_edge_of_overlapping_regions():
    rig = Rig()
    rig.regions = [Region(BASE + 4, 6, True), Region(BASE, 8, False), Region(BASE, 6, True)]
    rig.bytes[:10] = range(10)
    rig.run(gather(BASE + 8) + load(BASE, vdr()) + store(BASE + 1, vdw(items=9, modew=4)))
    assert rig.bytes[:11].tolist() == [0, *range(9), 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (store(BASE + 2, vdw()), "not aligned"),
        (store(BASE, vdw(x=1)), "passes column 15"),
        (store(BASE, vdw(rows=2, y=63)), "row 63"),
        (store(BASE, vdw(rows=2), gap=1 << 16), "BLOCKMODE"),
        (store(BASE, vdw(modew=1)), "reserved"),
        (store(BASE, vdw(modew=4, horizontal=0)), "vertical DMA of bytes"),
        (load(BASE, vdr(rows=2, modew=4)), "several rows of bytes"),
        (f"ldi vr_addr, {BASE}", "set-up word that this QPU has not written"),
        ("ldi vr_setup, 0x100a00\nmov -, vpm\nmov -, vpm", "no set-up asked for"),
        ("ldi vr_setup, 0x100a00\n" * 2, "before the last one's vectors"),
        ("ldi vw_setup, 0xb00", "reserved size"),
        ("mov vpm, 0", "before any set-up"),
        (f"ldi tmu0_s, {BASE}\n" * 5, "more than 4 loads"),
        ("mov unif_addr, 2", "not aligned"),
    ],
)
def test_what_nobody_knows_the_effect_of_is_refused(text, cause):
    with pytest.raises(Error, match=cause):
        Rig().run(text)


def test_r4_always_unpacks_to_floats():
    text = f"{gather(BASE)}mov r0, r4.8b"
    assert compute(text, 0xFF00)[0] == 0x3F80_0000
