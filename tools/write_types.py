"""Writes the types that follow from other code. Run `python -m tools.write_types` after a change.

`vc4rt.sync` makes its classes at run time, and a device answers its queries through
``__getattr__``. Type checkers and editors can follow neither, so they read these two files.
"""

import ast
import builtins
import inspect
import re
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import vc4rt
from vc4rt import queries
from vc4rt.api.resource import Resource

ROOT = Path(__file__).parents[1]
NOTICE = "Do not edit: `python -m tools.write_types` writes this file"
HANDLES = {
    name: kind
    for name in vc4rt.__all__
    if isinstance(kind := getattr(vc4rt, name), type) and issubclass(kind, Resource)
}
SYNC_HEADER = f"""\
# {NOTICE} from the trio API.
# It restates each member that waits or that names a handle.
# mypy: disable-error-code="override"
# pyright: reportIncompatibleMethodOverride=false, reportIncompatibleVariableOverride=false
"""
ONLY_IN_SYNC = {"Context": ["def close(self) -> None: ..."]}
C_TYPES = {"bool": "bool", "char[]": "str", "uchar[]": "bytes", "handle": "None"}


@cache
def top_level(module):
    """For each name of a module, the statement that binds it."""
    found = {}
    for node in ast.parse(inspect.getsource(module)).body:
        for statement in node.body if isinstance(node, ast.If) else [node]:
            match statement:
                case ast.Import(names) | ast.ImportFrom(_, names):
                    found |= {alias.asname or alias.name: statement for alias in names}
                case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                    found[name] = statement
                case ast.ClassDef(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                    found[name] = statement
    return found


def names_in(node):
    """Quoted ones too."""
    return set(re.findall(r"\w+", ast.unparse(node)))


class SyncStub:
    def __init__(self):
        self.imports = {"import vc4rt"}

    def text(self):
        by_depth = sorted(HANDLES.values(), key=lambda kind: len(kind.__mro__))
        parts = [*map(self.of_class, by_depth)]
        parts.append(self.of_function(vc4rt.open_context, gives="Context"))
        parts.append(self.of_function(vc4rt.wait_for_events))
        return "\n".join([SYNC_HEADER, *sorted(self.imports), *parts])

    def of_class(self, kind):
        name, parent = kind.__name__, kind.__base__
        bases = [parent.__name__] * (parent in HANDLES.values()) + [f"vc4rt.{name}"]
        # A base that is not public has no class here, so its members are restated in each heir.
        own = [base for base in kind.__mro__[:-1] if base is kind or base not in HANDLES.values()]
        members = {}
        for base in reversed(own):
            members |= self.attributes(base)
            for key, member in vars(base).items():
                if text := self.of_member(key, member):
                    members[key] = text
        body = "\n".join([*members.values(), *ONLY_IN_SYNC.get(name, ())])
        return f"class {name}({', '.join(bases)}):\n{textwrap.indent(body or '...', '    ')}"

    def attributes(self, kind):
        """The handles that its ``__init__`` keeps."""
        if "__init__" not in vars(kind):
            return {}
        node, _ = self.parse(kind.__init__)
        types = {a.arg: a.annotation for a in node.args.args + node.args.kwonlyargs if a.annotation}
        found = {}
        for statement in ast.walk(node):
            match statement:
                case ast.Assign([ast.Attribute(ast.Name("self"), "context")]):
                    found["context"] = "context: Context"
                case ast.Assign([ast.Attribute(ast.Name("self"), key)], ast.Name(given)):
                    if key[0] != "_" and given in types and names_in(types[given]) & {*HANDLES}:
                        found[key] = f"{key}: {ast.unparse(types[given])}"
        return found

    def of_member(self, key, member):
        function = member.fget if isinstance(member, property) else member
        if not inspect.isfunction(function) or (key[0] == "_" and key != "__aiter__"):
            return None
        node, module = self.parse(function)
        named = set().union(*(names_in(self.expanded(a, module)) for a in annotations(node)))
        if not isinstance(node, ast.AsyncFunctionDef) and not named & {*HANDLES}:
            return None
        return "@property\n" * isinstance(member, property) + self.of_function(function)

    def of_function(self, function, gives=None):
        node, module = self.parse(function)
        arguments = node.args
        for parameter in ast.walk(arguments):
            if isinstance(parameter, ast.arg) and parameter.annotation:
                parameter.annotation = self.expanded(parameter.annotation, module)
        arguments.defaults = [ast.Constant(...) for _ in arguments.defaults]
        arguments.kw_defaults = [given and ast.Constant(...) for given in arguments.kw_defaults]
        name, result = node.name, self.expanded(node.returns, module)
        for used in set().union(*map(names_in, annotations(node))):
            self.bring(used, module)
        if inspect.isasyncgenfunction(inspect.unwrap(function)) and not gives:
            iterates = name == "__aiter__"
            home, kind = ITERATOR if iterates else MANAGER
            self.imports.add(f"from {home} import {kind}")
            name, gives = "__iter__" if iterates else name, f"{kind}[{ast.unparse(result.slice)}]"
        return f"def {name}({ast.unparse(arguments)}) -> {gives or ast.unparse(result)}: ..."

    def parse(self, function):
        function = inspect.unwrap(function)
        (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        return node, inspect.getmodule(function)

    def expanded(self, annotation, module):
        """Spell out each alias that names a handle, so that it names this file's class."""
        stub = self

        class Expand(ast.NodeTransformer):
            def visit_Name(self, node):
                home, statement = definition(node.id, module)
                if isinstance(statement, ast.Assign) and names_in(statement.value) & {*HANDLES}:
                    for used in names_in(statement.value):
                        stub.bring(used, home)
                    return statement.value
                return node

        return Expand().visit(ast.parse(ast.unparse(annotation), mode="eval").body)

    def bring(self, name, module):
        """Import a name as that module has it."""
        if name in HANDLES or hasattr(builtins, name) or name not in top_level(module):
            return
        match top_level(module)[name]:
            case ast.Import() as statement:
                self.imports.add(ast.unparse(statement))
            case ast.ImportFrom(home):
                self.imports.add(f"from {home} import {name}")
            case _:
                self.imports.add(f"from {module.__name__} import {name}")


ITERATOR, MANAGER = ("collections.abc", "Iterator"), ("contextlib", "AbstractContextManager")


def definition(name, module):
    statement = top_level(module).get(name)
    if isinstance(statement, ast.ImportFrom) and statement.module.startswith("vc4rt."):
        return definition(name, sys.modules[statement.module])
    return module, statement


def annotations(function):
    parameters = (node for node in ast.walk(function.args) if isinstance(node, ast.arg))
    return [a for a in (*(p.annotation for p in parameters), function.returns) if a]


def device_attributes():
    lines = [f'"""The type of each device query.\n\n{NOTICE}.\n"""', "class DeviceAttributes:"]
    for query in queries.DEVICE:
        if query.name not in ("EXTENSIONS", "PLATFORM"):  # `Device` has these two itself
            kind = C_TYPES.get(query.ctype, "tuple[int, ...]" if "[]" in query.ctype else "int")
            lines.append(f"    {query.name.lower()}: {kind}")
    return "\n".join(lines)


def tidied(text, path):
    for step in (["check", "--fix-only"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "-q", f"--stdin-filename={path}"]
        text = subprocess.check_output(command, input=text, cwd=ROOT, text=True)
    return text


def files():
    texts = {
        "vc4rt/sync/_types.pyi": SyncStub().text(),
        "vc4rt/api/device_attributes.py": device_attributes(),
    }
    return {ROOT / path: tidied(text, path) for path, text in texts.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
