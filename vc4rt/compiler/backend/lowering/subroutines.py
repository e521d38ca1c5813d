"""Lowers a function that the front end has left out of line. It is pure, and works on words."""

from __future__ import annotations

from functools import lru_cache

from vc4rt.compiler.backend import ir, optimize
from vc4rt.compiler.backend.analysis.accesses import Accesses
from vc4rt.compiler.backend.analysis.placement import PrivatePlacement
from vc4rt.compiler.backend.analysis.uniformity import Uniformity
from vc4rt.compiler.backend.builder import Builder
from vc4rt.compiler.backend.ir import Subroutine, Value
from vc4rt.compiler.backend.lowering.control import ControlFlow
from vc4rt.compiler.backend.lowering.instructions import Instructions
from vc4rt.compiler.backend.lowering.lanes import Lanes
from vc4rt.compiler.backend.lowering.memory import Memory, Place
from vc4rt.compiler.backend.lowering.private import PrivateMemory
from vc4rt.compiler.backend.lowering.work_items import WorkItems
from vc4rt.compiler.llvm.flow import Flow
from vc4rt.compiler.llvm.module import Function, Instruction, Operand
from vc4rt.compiler.llvm.types import POINTER
from vc4rt.qpu.claims import OWN_MEMORY
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.origins import Cause, Origin


def call(caller: Instructions, function: Function, arguments: list[Value]) -> Value:
    """All lanes run the subroutine, so it must end whatever an idle lane passes."""
    b, (subroutine, tables) = caller.lanes.b, _lowered(function)
    words = [*arguments, *(caller.lookup(table, POINTER)[0] for table in tables)]
    passed = (
        words[index] if kind is Uniform.ARGUMENT else b.uniform(kind, index)
        for kind, index in subroutine.parameters
    )
    return b("call", b.leaf("subroutine", subroutine), *passed)


@lru_cache(maxsize=64)
def _lowered(function: Function) -> tuple[Subroutine, list[str]]:
    """Return it, and the constant tables whose addresses follow its own arguments."""
    used = (name for made in function.instructions() for name in made.names())
    tables = [*dict.fromkeys(name for name in used if name.startswith("@"))]
    names = [*(argument.name for argument in function.arguments), *tables]
    b, flow = Builder(), Flow(function)
    b.origin = Origin(cause=Cause.EMULATED)
    values = {name: [b.uniform(Uniform.ARGUMENT, index)] for index, name in enumerate(names)}
    lanes, accesses = Lanes(b), Accesses(function, flow)
    uniformity = Uniformity(flow, lambda *_: False, names)
    control = ControlFlow(lanes, flow, uniformity, values, lambda _: ())
    memory = Memory(
        lanes, b.true, PrivateMemory(lanes, PrivatePlacement(function, accesses), accesses)
    )

    def locate(made: Instruction, pointer: Operand, address: Value, alignment: int) -> Place:
        return Place(address, pointer.type.space, alignment, reach=OWN_MEMORY)

    control.lower(
        Instructions(lanes, memory, WorkItems(b, False, None), control.lookup, locate, {})
    )
    b.effect("return", lanes.get(control.RESULT))
    for run in optimize.remove_dead_code, optimize.drop_needless_masks, optimize.remove_dead_code:
        run(b.body)
    leaves = (v for node in ir.walk(b.body) for v in ir.operands(node) if v.op == "uniform")
    parameters = tuple(sorted({leaf.key for leaf in leaves}))
    return Subroutine(function.name, parameters, b.body), tables
