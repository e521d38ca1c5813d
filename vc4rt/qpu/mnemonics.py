"""The words of the assembly language, which docs/internals/qpu.md describes."""

from __future__ import annotations

from collections.abc import Iterable

from vc4rt.qpu.effects import FILE_REGISTERS, File
from vc4rt.qpu.isa import AddOp, BranchCond, Cond, MulOp, Signal

ADD_OPS: dict[str, int] = {op.name.lower(): op for op in AddOp}
MUL_OPS: dict[str, int] = {op.name.lower(): op for op in MulOp}
CONDS: dict[str, int] = {cond.name.lower(): cond for cond in Cond}
BRANCH_CONDS: dict[str, int] = {cond.name.lower(): cond for cond in BranchCond}
SIGNALS: dict[str, int] = {
    **{signal.name.lower(): signal for signal in Signal if signal < Signal.LOAD_TMU0},
    "ldtmu0": Signal.LOAD_TMU0,
    "ldtmu1": Signal.LOAD_TMU1,
    "load_alpha": Signal.LOAD_ALPHA,
}
ACCUMULATOR_MUXES = {f"r{mux}": mux for mux in range(6)}

_PLACES = ("16a", "16b", "8888", "8a", "8b", "8c", "8d")
UNPACKS = {place: code for code, place in enumerate(_PLACES, 1)}
# Each gives pm and pack.
PACKS = {
    **{place: (0, code) for place, code in UNPACKS.items()},
    **{f"{place}s": (0, code) for code, place in enumerate(("32", *_PLACES), 8)},
    **{f"{place}c": (1, code) for place, code in UNPACKS.items() if code >= 3},
}

Places = dict[File, int]  # a name's address in each file that has it


def _registers(named: Iterable[tuple[int, str]]) -> dict[str, Places]:
    """A name is the same in both files, or is given as "in A/in B"."""
    registers: dict[str, Places] = {}
    names = {address: f"ra{address}/rb{address}" for address in range(2 * FILE_REGISTERS)}
    for address, name in (names | dict(named)).items():
        registers.setdefault(name.partition("/")[0], {})["a"] = address
        registers.setdefault(name.rpartition("/")[2], {})["b"] = address
    return registers


READS = _registers(
    [
        (32, "unif"),
        (35, "vary"),
        (38, "elem_num/qpu_num"),
        (39, "-"),
        *enumerate(("vpm", "vr_busy/vw_busy", "vr_wait/vw_wait", "mutex"), 48),
    ]
)
WRITES = _registers(
    [
        *enumerate(("r0", "r1", "r2", "r3", "tmu_noswap", "r5quad/r5rep", "irq", "-"), 32),
        (40, "unif_addr"),
        *enumerate(("vpm", "vr_setup/vw_setup", "vr_addr/vw_addr", "mutex"), 48),
        *enumerate(("recip", "rsqrt", "exp2", "log2"), 52),
        *enumerate((f"tmu{tmu}_{part}" for tmu in range(2) for part in "strb"), 56),
    ]
)
