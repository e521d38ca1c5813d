"""The state of one function while its instructions are translated."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from vc4rt.compiler.frontend.spirv.module import Function, Module
from vc4rt.compiler.frontend.spirv.values import UINT, Reference, Type, Value, mangle, quoted
from vc4rt.compiler.frontend.spirv.words import Instruction, unsupported

# A handler returns the instruction's result, if it has one.
Handler = Callable[["Body", Instruction], Value | None]

_NO_RESULT = frozenset(
    {"Label", "Store", "CopyMemory", "CopyMemorySized", "AtomicStore", "GroupWaitEvents"}
    | {"ControlBarrier", "MemoryBarrier", "LoopMerge", "Branch", "BranchConditional", "Switch"}
    | {"Return", "ReturnValue", "Unreachable", "ImageWrite"}
)


class Handlers(dict[str, Handler]):
    def __call__(self, *names: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update(dict.fromkeys(names, handler))
            return handler

        return register


class Body:
    def __init__(self, module: Module, function: Function) -> None:
        self.module = module
        self.preamble: list[str] = []  # runs first: the variables, and the built-in ones' values
        self.block = 0
        self.edges: Counter[tuple[int, int]] = Counter()
        self.loops: dict[int, str] = {}  # the unrolling hint of each header seen so far
        self.phis: list[Callable[[], None]] = []  # finished once every edge is known
        self.lines: list[str] = []
        self._function = function
        self._types = dict(function.parameters)
        self._temporaries = 0

    def translate(self, handlers: Mapping[str, Handler]) -> str:
        function, module = self._function, self.module
        parameters = ", ".join(
            f"{module.parameter(id, kind)} %v{id}" for id, kind in function.parameters.items()
        )
        header = f"{function.result} {function.symbol}({parameters})"
        if not function.body:
            return f"declare {header}"
        for instruction in function.body:  # a value may be used above its definition
            if instruction.name not in handlers:
                unsupported(f"Op{instruction.name}")
            if instruction.name not in _NO_RESULT:
                kind, id = instruction.take(2)
                self._types[id] = module.type(kind)
        for instruction in function.body:
            result = handlers[instruction.name](self, instruction)
            if result is not None and result.type.kind != "void":
                self._name(result, f"%v{instruction.operands[1]}")
        for finish in self.phis:
            finish()
        linkage = "internal " * (function.symbol in module.internal)
        start = f"br label %block{function.body[0].take(1)[0]}"
        return "\n".join([f"define {linkage}{header} {{", *self.preamble, start, *self.lines, "}"])

    def value(self, id: int) -> Value:
        if id in self.module.built_ins and id not in self._types:
            self._copy_built_in(id)
        return Value(self._types[id], f"%v{id}") if id in self._types else self.module.value(id)

    def result_type(self, instruction: Instruction) -> Type:
        return self.module.type(instruction.operands[0])

    def arguments(self, instruction: Instruction, count: int) -> list[Value]:
        """Return the first values that follow the result's type and id."""
        return [self.value(id) for id in instruction.take(2 + count)[2:]]

    def emit(self, kind: Type, text: str) -> Value:
        self._temporaries += 1
        name = f"%t{self._temporaries}"
        self.lines.append(text if kind.kind == "void" else f"{name} = {text}")
        return Value(kind, name)

    def binary(self, operation: str, left: Value, right: Value) -> Value:
        return self.emit(left.type, f"{operation} {left}, {right.text}")

    def cast(self, operation: str, value: Value, kind: Type) -> Value:
        return self.emit(kind, f"{operation} {value} to {kind}")

    def resize(self, value: Value, kind: Type, extension: str = "zext") -> Value:
        before, after = value.type.scalar.bits, kind.scalar.bits
        operation = "trunc" if after < before else extension if after > before else "bitcast"
        return self.cast(operation, value, kind)

    def call(
        self, result: Type, symbol: str, arguments: Sequence[Value], traits: str = ""
    ) -> Value:
        name, types = f"@{quoted(symbol)}", ", ".join(each.type.text for each in arguments)
        self.module.called[name] = f"declare {result} {name}({types}) {traits}"
        return self.emit(result, f"call {result} {name}({', '.join(map(str, arguments))})")

    def built_in(
        self,
        result: Type,
        name: str,
        arguments: Sequence[Value],
        parameters: Sequence[Type | Reference] | None = None,
    ) -> Value:
        """Call the OpenCL C overload that takes ``parameters``, by default the arguments' types."""
        symbol = mangle(name, parameters or [each.type for each in arguments])
        pure = "nounwind willreturn memory(none)" if name.startswith("get_") else ""
        return self.call(result, symbol, arguments, pure)

    def _name(self, result: Value, name: str) -> None:
        defined, _, definition = (self.lines or [""])[-1].partition(" = ")
        if defined == result.text == f"%t{self._temporaries}":
            self.lines[-1] = f"{name} = {definition}"
        else:
            self.lines.append(f"{name} = select i1 true, {result}, {result}")  # LLVM has no copy

    def _copy_built_in(self, id: int) -> None:
        """Make a private copy of an input variable; the optimiser drops what is not read."""
        variable, name = self.module.value(id), self.module.built_ins[id]
        kind = self.module.pointee(variable.type)
        self._types[id] = variable.type
        lines, self.lines = self.lines, self.preamble
        self.lines.insert(0, f"{variable.text} = alloca {kind}")
        if kind.kind == "vector":
            whole = Value(kind, "poison")
            for index in range(kind.count):
                part = self.built_in(UINT, name, [Value(UINT, str(index))])
                part = self.resize(part, kind.scalar)
                whole = self.emit(kind, f"insertelement {whole}, {part}, i32 {index}")
        else:
            whole = self.built_in(UINT, name, [])
        self.lines.append(f"store {whole}, {variable}")
        self.lines = lines
