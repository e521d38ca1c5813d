"""Seeded random programs that obey every rule, and leave all their registers in memory."""

import random

import numpy as np
from vc4rt_qpu_sim.ram import BASE

from tests.fast_engine.rig import END
from tests.sim.rig import load, store, vdr, vdw
from vc4rt.qpu import isa
from vc4rt.qpu.assembler import assemble
from vc4rt.qpu.isa import AddOp, Alu, Branch, BranchCond, Cond, LoadImmediate, MulOp, Signal
from vc4rt.qpu.restrictions import SLOT, restrictions

INPUT_BYTES = 1 << 14
_LOADED, _STORED, _DUMP = BASE + INPUT_BYTES, BASE + 2 * INPUT_BYTES, BASE + 3 * INPUT_BYTES
_REGISTERS = 5  # of each file; few, so that results are used
_COUNTER, _LINK = "ra21", 20
_NAMES = [f"r{file}{n}" for file in ("a", "b") for n in range(_REGISTERS)] + ["r1", "r2", "r3"]
_EDGES = [0, 1, 31, 32, 255, 256, 0x7C00, 0x7FFF, 0x8000, 0xFFFFFF, 0x7FFFFF, 0x800000, 0x800001]
_EDGES += [0x3F800000, 0x3F000000, 0x3B008081, 0x38800000, 0x387FFFFF, 0x477FE000, 0x4F000000]
_EDGES += [0x4EFFFFFF, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FC00000, 0x7FFFFFFF]


def inputs(seed, count=2 * INPUT_BYTES // 4):
    """Return a mix of any bits, ordinary floats, small integers and the edge cases of both."""
    rng = np.random.RandomState(seed)
    kinds = [
        rng.randint(0, 1 << 32, count),
        rng.uniform(-2, 2, count).astype(np.float32).view(np.uint32),
        rng.randint(-300, 300, count),
        rng.choice(_EDGES, count) + (rng.randint(0, 2, count) << 31),
    ]
    return np.choose(rng.randint(0, len(kinds), count), kinds).astype(np.uint32)


def generate(seed, pieces=25):
    writer = _Writer(seed)
    writer.prologue()
    for _ in range(pieces):
        writer.piece(depth=0)
    writer.epilogue()
    return isa.encode_all(writer.code)


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.code = []
        self.banned = 0

    def add(self, instruction):
        _, uses, bans = restrictions(instruction)
        while self.banned & uses:
            self.add(Alu())
        self.banned = self.banned >> SLOT | bans
        self.code.append(instruction)

    def text(self, text):
        for instruction in isa.decode_all(assemble(text)):
            self.add(instruction)

    def prologue(self):
        self.text(f"shl r0, elem_num, 2\nldi r1, {BASE}\nadd r0, r0, r1\nldi rb20, 64")
        for name in (*_NAMES, "r5quad"):
            self.text(f"mov tmu0_s, r0\nadd r0, r0, rb20; ldtmu0\nmov {name}, r4")
        self.text("add.sf r0, r1, r2\nmov -, unif\nldi vr_setup, 0x90000040")
        for y in range(0, 64, 16):
            self.text(load(_LOADED + 64 * y, vdr(rows=16, y=y, mpitch=0)))

    def epilogue(self):
        self.text(store(_DUMP, vdw(rows=64)) + "ldi vw_setup, 0x1a00")
        for name in (*_NAMES, "r0", "r4", "r5"):
            self.text(f"mov vpm, {name}")
        self.text("mov r0, 0\nor.zs r0, r0, 1\nor.ns r0, r0, 2\nor.cs r0, r0, 4\nmov vpm, r0")
        self.text(store(_DUMP + 4096, vdw(rows=len(_NAMES) + 4)) + END)

    def piece(self, depth):
        kinds = [self.arithmetic] * 5 + [self.gather, self.vpm, self.dma]
        if depth < 2:
            kinds += [lambda: self.skip(depth), self.call]
        if depth == 0:
            kinds += [self.loop]
        self.random.choice(kinds)()

    def arithmetic(self, count=None):
        """Add exactly this many instructions, none of which needs padding."""
        for _ in range(self.random.randint(1, 8) if count is None else count):
            while not self.fits(instruction := self.instruction()):
                pass
            self.add(instruction)

    def fits(self, instruction):
        violations, uses, _ = restrictions(instruction)
        return not violations and not self.banned & uses

    def instruction(self):
        rng = self.random

        def sometimes(chance, choices, otherwise=0):
            return rng.choice(choices) if rng.random() < chance else otherwise

        places = [*range(_REGISTERS), 32, 33, 34, 35, 37, 39]
        common = {
            "pm": sometimes(0.15, [1]),
            "pack": sometimes(0.25, range(16)),
            "cond_add": sometimes(0.3, range(8), Cond.ALWAYS),
            "cond_mul": sometimes(0.3, range(8), Cond.ALWAYS),
            "sf": sometimes(0.3, [1]),
            "ws": rng.randrange(2),
            "waddr_add": rng.choice(places),
            "waddr_mul": rng.choice(places),
        }
        if rng.random() < 0.12:
            value = int(inputs(rng.randrange(1 << 32), 1)[0])
            return LoadImmediate(mode=rng.choice([0, 0, 1, 3]), immediate=value, **common)
        op_add = sometimes(0.7, list(AddOp), rng.choice([AddOp.FADD, AddOp.FSUB]))
        op_mul = sometimes(0.7, list(MulOp), MulOp.FMUL)
        if not op_mul:  # its result would be garbage
            common |= {"waddr_mul": 39, "sf": common["sf"] if op_add else 0}
        immediate = rng.random() < 0.4
        reads = [*range(_REGISTERS)] * 3 + [38]
        return Alu(
            sig=Signal.SMALL_IMMEDIATE if immediate else Signal.NONE,
            unpack=sometimes(0.25, range(8)),
            op_add=op_add,
            op_mul=op_mul,
            raddr_a=sometimes(0.03, [32], rng.choice(reads)),
            raddr_b=rng.randrange(64) if immediate else rng.choice(reads),
            **{mux: rng.randrange(8) for mux in ("add_a", "add_b", "mul_a", "mul_b")},
            **common,
        )

    def branch(self, **fields):
        """Return the branch's index, so that it can be aimed later."""
        self.add(Branch(**fields))
        self.arithmetic(isa.DELAY_SLOTS)
        return len(self.code) - 1 - isa.DELAY_SLOTS

    def label(self):
        self.add(Alu())
        return len(self.code) - 1

    def aim(self, index, target):
        offset = (target - index - 1 - isa.DELAY_SLOTS) * isa.INSTRUCTION_BYTES
        fields = {name: getattr(self.code[index], name) for name in Branch.__match_args__}
        self.code[index] = Branch(**fields | {"immediate": offset})

    def skip(self, depth):
        branch = self.branch(cond=self.random.choice(list(BranchCond)))
        self.piece(depth + 1)
        self.aim(branch, self.label())

    def loop(self):
        self.text(f"mov {_COUNTER}, {self.random.randint(1, 4)}")
        top = self.label()
        self.piece(1)
        self.piece(1)
        self.text(f"sub.sf {_COUNTER}, {_COUNTER}, 1")
        self.aim(self.branch(cond=BranchCond.ANY_ZC), top)

    def call(self):
        call = self.branch(waddr_add=_LINK)
        self.label()
        over = self.branch()
        self.aim(call, self.label())
        self.arithmetic()
        self.branch(rel=0, reg=1, raddr_a=_LINK)
        self.aim(over, self.label())

    def gather(self):
        rng = self.random
        offsets = rng.choice(["mov r0, 0", "shl r0, elem_num, 2", "shr r0, r1, -13"])
        tmu, start = rng.randrange(2), BASE + rng.randrange(INPUT_BYTES // 2)
        self.text(f"{offsets}\nldi r1, {start}\nadd tmu{tmu}_s, r0, r1")
        self.arithmetic()
        self.text(f"add r1, r4, r2; ldtmu{tmu}")

    def vpm(self):
        rng = self.random
        setup = rng.randrange(256) << 10 | rng.randrange(3) << 8 | rng.randrange(256)
        names = rng.sample(_NAMES, rng.randint(1, 3))
        if rng.random() < 0.5:
            lines = [f"ldi vw_setup, {setup}", *(f"mov vpm, {name}" for name in names)]
        else:
            setup |= len(names) << 20
            lines = [f"ldi vr_setup, {setup}", *(f"mov {name}, vpm" for name in names)]
        self.text("\n".join(lines))

    def dma(self):
        rng = self.random
        rows, items = rng.choice([1, rng.randint(1, 8)]), rng.choice([1, rng.randint(1, 8)])
        modew, across = rng.choice([(0, 0), (0, 1), (rng.randint(2, 7), 1)])
        place = {"items": items, "y": rng.randrange(32), "x": rng.randrange(8), "modew": modew}
        offset = 4 * rng.randrange(INPUT_BYTES // 8)
        if rng.random() < 0.5:
            setup = vdw(rows=rows, horizontal=across, **place)
            self.text(store(_STORED + offset, setup, gap=4 * rng.randrange(20)))
        else:
            pitches = {"vpitch": rng.randint(1, 3), "mpitch": rng.randrange(5)}
            setup = vdr(rows=1 if modew else rows, vertical=1 - across, **place, **pitches)
            self.text(load(rng.choice([_LOADED, _STORED]) + offset, setup))
