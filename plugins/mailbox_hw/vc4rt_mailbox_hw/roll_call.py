"""The probe kernel. It ends only if all twelve QPUs run it at once, so none can be stuck.

It may start while other code still runs. So it touches the VPM only once all twelve have met, and
it takes the last three semaphores, where other code starts from the first.
"""

from __future__ import annotations

import functools

import numpy as np

from vc4rt.plugins.contracts import Bytes
from vc4rt.qpu.assembler import assemble
from vc4rt.qpu.isa import LANES, QPUS
from vc4rt.qpu.launch import ROW_BYTES

RESULT_BYTES = QPUS * ROW_BYTES
STREAM_BYTES = 32


def _each_other_qpu(instruction: str) -> str:
    return "\n".join([instruction] * (QPUS - 1))


_STORE_ROW = """
    mov -, mutex
    ldi vw_setup, 0x1a00
    add vpm, r0, elem_num
    ldi vw_setup, 0x80904000
    mov vw_addr, r1
    mov -, vw_wait
    mov mutex, 1
"""
_END = "nop; end\nnop\nnop"
_SOURCE = f"""
    mov r0, unif
    mov r1, unif
    mov.sf -, unif
    brr.any_zc follower
    nop
    nop
    nop
    {_each_other_qpu("sacq 13")}
    {_each_other_qpu("srel 14")}
    {_STORE_ROW}
    {_each_other_qpu("sacq 15")}
    mov irq, 1
    {_END}
follower:
    srel 13
    sacq 14
    {_STORE_ROW}
    srel 15
    {_END}
"""


@functools.cache
def code() -> bytes:
    return assemble(_SOURCE)


def streams(token: int, result_address: int) -> Bytes:
    """Each QPU gets the first number to store, where to store it, and its index."""
    words = np.zeros((QPUS, STREAM_BYTES // 4), "<u4")
    for qpu in range(QPUS):
        words[qpu, :3] = token + qpu * LANES, result_address + qpu * ROW_BYTES, qpu
    return words.ravel().view(np.uint8)


def expected(token: int) -> Bytes:
    return (np.arange(QPUS * LANES, dtype="<u4") + np.uint32(token)).view(np.uint8)
