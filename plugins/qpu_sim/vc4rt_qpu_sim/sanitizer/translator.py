"""Translates a kernel, and the functions that it calls, from unoptimised LLVM IR into bytecode.

Nothing recurses in OpenCL, so every function has cells and variables of its own, and no stack.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vc4rt.compiler.backend.analysis.data import ConstantData
from vc4rt.compiler.llvm.module import Function, Module, UnsupportedError
from vc4rt.compiler.llvm.reader import Reader, Types
from vc4rt.compiler.llvm.types import Type, vector
from vc4rt.signature import AddressSpace
from vc4rt_qpu_sim.sanitizer.bytecode import CELL, CONSTANT_BASE, INSTRUCTION, Op, Space
from vc4rt_qpu_sim.sanitizer.emitter import Cells, Emitter
from vc4rt_qpu_sim.sanitizer.functions import Callee, FunctionTranslator
from vc4rt_qpu_sim.sanitizer.objects import BYTE, Object, Objects
from vc4rt_qpu_sim.sanitizer.sites import Sites

_SCALAR_BITS = {"char": 8, "short": 16, "half": 16, "int": 32, "float": 32, "long": 64}


@dataclass(frozen=True)
class Parameter:
    type: Type
    cells: Cells
    tag: int  # of its object, if it is a pointer or a struct


@dataclass(frozen=True)
class Bytecode:
    name: str
    code: NDArray[np.void]
    cells: NDArray[np.void]
    entry: int
    parameters: tuple[Parameter, ...]
    objects: Objects
    constants: bytes
    sites: Sites


class Translator:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.emitter = Emitter()
        self.objects = Objects(module)
        self._constants = ConstantData(module)
        self.objects.sizes[Space.CONSTANT] = len(self._constants.data)
        self._variables: dict[str, int] = {}
        self._callees: dict[str, Callee | None] = {}

    def kernel(self, name: str) -> Bytecode:
        e, function = self.emitter, self.module.functions[name]
        callee = self.callee(function, in_library=False)
        parameters = tuple(
            Parameter(argument.type, cells, self._argument_object(function, index))
            for index, (argument, cells) in enumerate(
                zip(function.arguments, callee.parameters, strict=True)
            )
        )
        entry = len(e.code)
        e.emit(Op.CALL, callee.link, b=callee.entry)
        e.emit(Op.END)
        data = bytearray(self._constants.data)
        for offset in self._constants.relocations:
            address = CONSTANT_BASE + int.from_bytes(data[offset : offset + 4], "little")
            data[offset : offset + 4] = (address % 2**32).to_bytes(4, "little")
        code, cells = np.array([*map(tuple, e.code)], INSTRUCTION), np.array(e.cells, CELL)
        return Bytecode(
            name, code, cells, entry, parameters, self.objects, bytes(data), callee.sites
        )

    def callee(self, function: Function, in_library: bool) -> Callee:
        if function.name not in self._callees:
            self._callees[function.name] = None
            in_library |= bool(function.location and function.location.builtin)
            self._callees[function.name] = FunctionTranslator(self, function, in_library).run()
        if (callee := self._callees[function.name]) is None:
            raise UnsupportedError("recursion")
        return callee

    def variable(self, name: str) -> int:
        """Return the tag of a variable at program scope, or of a kernel's local one."""
        if name not in self._variables:
            variable, objects = self.module.variables[name], self.objects
            shown = name.strip('@"')
            if variable.space == AddressSpace.LOCAL:
                shown = (shown.split(".") * 2)[1]  # clang calls it kernel.name
                tag = objects.place(shown, Space.LOCAL, variable.type, variable.alignment)
            else:
                address, size = CONSTANT_BASE + self._constants.offsets[name], variable.type.size
                shown = shown.rpartition(".")[2] or shown
                tag = objects.add(Object(shown, Space.CONSTANT, variable.type, address, size))
            self._variables[name] = tag
        return self._variables[name]

    def _argument_object(self, kernel: Function, index: int) -> int:
        argument = kernel.arguments[index]
        names = kernel.metadata.get("kernel_arg_name", [])
        name = str(names[index]) if index < len(names) else argument.name[1:]
        if argument.by_value:
            return self.objects.place(name, Space.CONSTANT, argument.by_value, argument.alignment)
        if argument.type.kind != "pointer":
            return 0
        space = Space.LOCAL if argument.type.space == AddressSpace.LOCAL else Space.GLOBAL
        declared = [kernel.metadata.get(f"kernel_arg_{k}", []) for k in ("base_type", "type")]
        types = (self._pointee(str(each[index])) for each in declared if index < len(each))
        return self.objects.add(
            Object(name, space, next(filter(None, types), BYTE), argument=index)
        )

    def _pointee(self, declared: str) -> Type | None:
        """Pointers have no types in LLVM IR, so go by the name of the declared one."""
        name = declared.removesuffix("*").rpartition(" ")[2]
        for tag in (f"%struct.{name}", f"%union.{name}"):
            if tag in self.module.preamble:
                return Reader(tag, Types(self.module.preamble)).type()
        scalar = name.rstrip("0123456789")
        if bits := _SCALAR_BITS.get(scalar.removeprefix("u")):
            count = name.removeprefix(scalar)
            return vector(Type("int", bits), int(count)) if count else Type("int", bits)
        return None
