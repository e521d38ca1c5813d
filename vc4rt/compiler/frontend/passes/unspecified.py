"""Keep an operation whose value OpenCL leaves open from being undefined behaviour to LLVM.

A division by zero, or a conversion of a float that is out of range, gives some value and no more.
LLVM would take it that they never happen, and delete the paths that lead to them.
"""

from __future__ import annotations

import itertools
import re

from vc4rt.compiler.llvm.listing import SYMBOL
from vc4rt.compiler.primitives import ANY_DIVISOR

_DIVISION = re.compile(
    rf"^(  %(?:{SYMBOL}) = [su](?:div|rem) (?:exact )?"
    r"(?P<type>(?:<\d+ x )?(?P<element>i(?:8|\d\d))>?) "
    r"(?:<[^>\n]*>|[^,(\n]*(?:\([^,\n]*\))?), )(?P<divisor>(?:(?!, !).)*)",
    re.MULTILINE,
)
_CONVERSION = re.compile(rf"^  (%(?:{SYMBOL})) = (fpto[su]i .* to ([^,\n]*).*)", re.MULTILINE)


def with_unspecified_values(text: str) -> str:
    """Take and return a module's text. What is added costs nothing in the back end."""
    numbers, declarations = itertools.count(), dict[str, None]()

    def division(found: re.Match[str]) -> str:
        type_, element, divisor = found.group("type", "element", "divisor")
        if re.fullmatch(r"-?[1-9]\d*", divisor):
            return found[0]
        name, stand_in = f"%vc4.{next(numbers)}", f'@"{ANY_DIVISOR}{type_}"()'
        # The range keeps what LLVM knows of the divisor's high bits.
        declarations[
            f"declare range({element} 0, 2) {type_} {stand_in} "
            "nounwind willreturn speculatable memory(none)\n"
        ] = None
        return (
            f"  {name}.zero = icmp eq {type_} {divisor}, zeroinitializer\n"
            f"  {name}.any = call {type_} {stand_in}\n"
            f"  {name} = select {type_.replace(element, 'i1')} {name}.zero, "
            f"{type_} {name}.any, {type_} {divisor}\n{found[1]}{name}"
        )

    def conversion(found: re.Match[str]) -> str:
        name = f"%vc4.{next(numbers)}"
        return f"  {name} = {found[2]}\n  {found[1]} = freeze {found[3]} {name}"

    return _CONVERSION.sub(conversion, _DIVISION.sub(division, text)) + "".join(declarations)
