"""Choose the built-in functions that stand for LLVM's float operations.

The back end has only what the QPU does in a few instructions. For ``llvm.sqrt`` and the like, the
library's functions are called, once for each element.
"""

from __future__ import annotations

from vc4rt.compiler.llvm.editing import Editor, constant, declare
from vc4rt.compiler.llvm.module import Function, Instruction, Module, Operand
from vc4rt.compiler.llvm.types import FLOAT, INT, Type

_SAME_NAME = """acos asin atan atan2 ceil cos cosh exp exp10 exp2 floor fma ldexp log log10 log2 pow
    rint round sin sinh sqrt tan tanh trunc"""
# For each intrinsic, the function that gives each member of its result.
_FUNCTIONS = {
    **{name: (name,) for name in _SAME_NAME.split()},
    **dict.fromkeys(("nearbyint", "roundeven", "lrint", "llrint"), ("rint",)),
    **dict.fromkeys(("lround", "llround"), ("round",)),
    "frem": ("fmod",),
    "powi": ("pown",),
    "sincos": ("sin", "cos"),
    "sincospi": ("sinpi", "cospi"),
    "modf": ("modf_fraction", "trunc"),
    "frexp": ("frexp_fraction", "frexp_exponent"),
}
_MANGLED = {FLOAT: "f", INT: "i"}


def use_library(module: Module) -> bool:
    """Return whether anything changed."""
    changed = False
    for function in module.definitions:
        if any(map(_functions_for, function.instructions())):
            caller = _Caller(module, function)
            caller.rewrite(caller.replace)
            changed = True
        for made in function.instructions():
            if made.detail == "fma" and made.flags & {"fast", "afn"}:
                changed |= _relax(module, made)
    return changed


def _relax(module: Module, call: Instruction) -> bool:
    """Under the relaxed-math options, `fma` may round twice as `mad` does."""
    if not call.symbol.startswith("_Z3fma") or module.functions[call.symbol].blocks:
        return False
    call.symbol, call.detail = call.symbol.replace("fma", "mad", 1), "mad"
    declare(module, call.symbol, call.type, (operand.type for operand in call.operands))
    return True


def _functions_for(made: Instruction) -> tuple[str, ...]:
    if made.opcode != "frem" and not made.symbol.startswith("llvm."):
        return ()
    names = _FUNCTIONS.get(made.symbol.split(".")[1] if made.symbol else made.opcode, ())
    return names if all(operand.type.scalar in _MANGLED for operand in made.operands) else ()


class _Caller(Editor):
    def __init__(self, module: Module, function: Function) -> None:
        super().__init__(function)
        self._module = module

    def replace(self, made: Instruction) -> list[Instruction] | None:
        if not (names := _functions_for(made)):
            return None
        if len(names) == 1:
            self._apply(names[0], made.type, made)
        else:
            whole = Operand(made.type, 0)
            for index, name in enumerate(names):
                part = self._apply(name, made.type.members[index], made)
                whole = self.add(
                    Instruction("insertvalue", made.type, [whole, part], indices=[index])
                )
        self.made[-1].name = made.name
        return []

    def _apply(self, name: str, type_: Type, made: Instruction) -> Operand:
        if type_.kind != "vector":
            return self._call(name, type_, made, made.operands)
        whole = Operand(type_, 0)
        for index in range(type_.count):
            elements = [self.extract(o, index) if o.type.count else o for o in made.operands]
            element = self._call(name, type_.scalar, made, elements)
            whole = self.op("insertelement", type_, whole, element, constant(INT, index))
        return whole

    def _call(self, name: str, type_: Type, made: Instruction, arguments: list[Operand]) -> Operand:
        types = [argument.type for argument in arguments]
        symbol = f"_Z{len(name)}{name}{''.join(_MANGLED[each] for each in types)}"
        returns = INT if name == "frexp_exponent" else FLOAT
        result = self.call(declare(self._module, symbol, returns, types), *arguments)
        self.made[-1].flags = made.flags & {"fast", "afn"} if returns is FLOAT else frozenset()
        if returns == type_:
            return result
        widens = type_.bits > returns.bits
        return self.op(
            "fptosi" if returns is FLOAT else "sext" if widens else "trunc", type_, result
        )
