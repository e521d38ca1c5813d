"""One QPU's registers, and what reading or writing each I/O address does."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from operator import ne

from vc4rt.qpu.activity import LINE_BYTES, RECENT_LINES
from vc4rt.qpu.claims import Claim, claim_at
from vc4rt.qpu.effects import FILE_REGISTERS, SFU, File
from vc4rt.qpu.isa import LANES, TMU_DEPTH, Mux, Read, Write
from vc4rt.qpu.launch import LINK_REGISTER
from vc4rt_qpu_sim.checked import floats
from vc4rt_qpu_sim.checked.chip import Chip
from vc4rt_qpu_sim.checked.dma import Channel
from vc4rt_qpu_sim.checked.lanes import LANE_NUMBERS, ZERO, FaultError, Vector, splat
from vc4rt_qpu_sim.checked.vpm import Port, field

# `Qpu.registers` starts with the eight muxes, so the last two hold what the instruction has read.
FILE_START: dict[File, int] = {"a": len(Mux), "b": len(Mux) + FILE_REGISTERS}
_REGISTERS = len(Mux) + 2 * FILE_REGISTERS
_R4 = int(Mux.R4)


class Qpu:
    def __init__(self, chip: Chip, index: int, number: int, uniforms_address: int) -> None:
        self.chip = chip
        self.index = index  # in the dispatch
        self.number = number  # on the chip
        self.registers: list[Vector] = list(chip.garbage(_REGISTERS).reshape(-1, LANES))
        self.flags = chip.garbage_flags()
        self.pc = 0  # the index of an instruction
        self.executed = 0
        self.jumps: dict[int, int | None] = {}  # when `executed` gets there: an address, or the end
        self.banned = 0  # see `vc4rt.qpu.restrictions`
        self._uniforms_address = uniforms_address
        self._tmus: tuple[deque[Vector], ...] = deque(), deque()
        self._recent_lines = [-1] * RECENT_LINES
        self._vpm_reader: Port | None = None
        self._vpm_reads_left = 0
        self._vpm_writer: Port | None = None

    @property
    def link(self) -> int:
        return int(self.registers[FILE_START["a"] + LINK_REGISTER][0])

    def _claim(self) -> Claim:
        return claim_at(self.chip.claims, self.pc, self.link - self.chip.code_address)

    def unfinished(self) -> str | None:
        """Name what a QPU must not leave behind when it ends."""
        chip = self.chip
        leftovers = {
            "VPM reads that were set up and not made": self._vpm_reads_left,
            "TMU results that were not popped": any(self._tmus),
            "a DMA that was not waited for": chip.loader.busy(self.index)
            or chip.storer.busy(self.index),
            "the mutex held": chip.mutex_holder == self.index,
        }
        return next((what for what, left in leftovers.items() if left), None)

    def read_uniform(self) -> Vector:
        value = self.chip.memory.uniform(self._uniforms_address)
        self._uniforms_address += 4
        return splat(value)

    def move_uniforms(self, address: Vector) -> None:
        self._uniforms_address = int(address[0])
        if self._uniforms_address % 4:
            raise FaultError(f"uniforms address {self._uniforms_address:#010x} is not aligned")
        self._count_request(self._uniforms_address // LINE_BYTES, touched=1)

    def request_gather(self, addresses: Vector, tmu: int) -> None:
        if len(self._tmus[tmu]) == TMU_DEPTH:
            raise FaultError(f"more than {TMU_DEPTH} loads are queued on TMU {tmu}")
        words, lines = self.chip.memory.gather(addresses, self._claim())
        self._tmus[tmu].append(words)
        self._count_request(lines[0], touched=1 + sum(map(ne, lines, lines[1:])))

    def _count_request(self, line: int, touched: int) -> None:
        self.chip.rows[self.pc] += touched
        if self._recent_lines[line % RECENT_LINES] != line:
            self._recent_lines[line % RECENT_LINES] = line
            self.chip.volume[self.pc] += touched

    def has_gather(self, tmu: int) -> bool:
        return bool(self._tmus[tmu])

    def pop_gather(self, tmu: int) -> None:
        self.registers[_R4] = self._tmus[tmu].popleft()

    def request_function(self, operand: Vector, address: int) -> None:
        # The result may arrive at once, since rule 2 bars every way of telling.
        chip = self.chip
        self.registers[_R4] = floats.special_function(
            address, operand, chip.sfu_salt, chip.sfu_bits
        )

    def set_up_reads(self, value: Vector) -> None:
        setup = int(value[0])
        if field(setup, 31, 31):
            name = "pitch" if field(setup, 31, 28) == 9 else "set-up"
            self.chip.loader.set_up(self.index, name, setup)
        elif field(setup, 30, 30):
            raise FaultError(f"VPM read set-up {setup:#010x} is reserved")
        elif self._vpm_reads_left:
            raise FaultError("a VPM read set-up before the last one's vectors were all read")
        else:
            self._vpm_reader = Port(self.chip.vpm, setup)
            self._vpm_reads_left = field(setup, 23, 20, zero_means=16)

    def set_up_writes(self, value: Vector) -> None:
        setup = int(value[0])
        if field(setup, 31, 31):
            self.chip.storer.set_up(
                self.index, "stride" if field(setup, 30, 30) else "set-up", setup
            )
        elif field(setup, 30, 30):
            raise FaultError(f"VPM write set-up {setup:#010x} is reserved")
        else:
            self._vpm_writer = Port(self.chip.vpm, setup)

    def read_vpm(self) -> Vector:
        if not (self._vpm_reader and self._vpm_reads_left):
            raise FaultError("a VPM read that no set-up asked for")
        self._vpm_reads_left -= 1
        return self._vpm_reader.read()

    def write_vpm(self, value: Vector) -> None:
        if not self._vpm_writer:
            raise FaultError("a VPM write before any set-up")
        self._vpm_writer.write(value)

    def start_dma(self, address: Vector, file: File) -> None:
        reach = self.chip.memory.reach(self._claim())
        bounds = reach.loads if file == "a" else reach.stores
        block = self._channel(file).start(self.index, int(address[0]), bounds)
        self.chip.rows[self.pc] += len(block.rows)
        self.chip.volume[self.pc] += block.rows.size

    def wait_for_dma(self, file: File) -> Vector:
        self._channel(file).wait(self.index)
        return self.chip.garbage()

    def poll_dma(self, file: File) -> Vector:
        self._channel(file).wait(self.index)
        return ZERO

    def _channel(self, file: File) -> Channel:
        return self.chip.loader if file == "a" else self.chip.storer

    def acquire_mutex(self) -> Vector:
        self.chip.mutex_holder = self.index
        return self.chip.garbage()

    def release_mutex(self, _: Vector) -> None:
        if self.chip.mutex_holder != self.index:
            raise FaultError("a release of the mutex by a QPU that does not hold it")
        self.chip.mutex_holder = None

    def interrupt_host(self, value: Vector) -> None:
        self.chip.interrupts += bool(value[0])


def reader(file: File, address: int) -> Callable[[Qpu], Vector]:
    """Return what a read of an address above the register files does."""
    readers: dict[int, Callable[[Qpu], Vector]] = {
        Read.UNIFORM: Qpu.read_uniform,
        Read.NUMBER: lambda qpu: LANE_NUMBERS if file == "a" else splat(qpu.number),
        Read.NOP: lambda qpu: qpu.chip.garbage(),
        Read.VPM: Qpu.read_vpm,
        Read.DMA_BUSY: partial(Qpu.poll_dma, file=file),
        Read.DMA_WAIT: partial(Qpu.wait_for_dma, file=file),
        Read.MUTEX: Qpu.acquire_mutex,
    }
    return readers[address]


def writer(file: File, address: int) -> Callable[[Qpu, Vector], None]:
    """Return what a write to an I/O address does."""
    if address in SFU:
        return partial(Qpu.request_function, address=address)
    writers: dict[int, Callable[[Qpu, Vector], None]] = {
        Write.TMU_NOSWAP: lambda qpu, value: None,  # affects only speed
        Write.HOST_INTERRUPT: Qpu.interrupt_host,
        Write.UNIFORMS_ADDRESS: Qpu.move_uniforms,
        Write.VPM: Qpu.write_vpm,
        Write.VPM_SETUP: Qpu.set_up_reads if file == "a" else Qpu.set_up_writes,
        Write.DMA_ADDRESS: partial(Qpu.start_dma, file=file),
        Write.MUTEX: Qpu.release_mutex,
        Write.TMU0_S: partial(Qpu.request_gather, tmu=0),
        Write.TMU1_S: partial(Qpu.request_gather, tmu=1),
    }
    return writers[address]
