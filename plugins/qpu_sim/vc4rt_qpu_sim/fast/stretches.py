"""Writes the C for a stretch of steps that only compute.

The host's float arithmetic gives a QPU's answers until it meets a NaN. So a stretch runs on the
host's own operations, is tested for NaNs once, and in the rare case runs again exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from vc4rt_qpu_sim.fast.steps import Step

_FLOAT_OPERATORS = {"fadd": "+", "fsub": "-", "fmul": "*"}
_INPUTS = ("read_uniform", "read_vpm", "pop_load")  # these must happen just once


def call(step: Step, operands: Sequence[str]) -> str:
    return f"step_{step.op}(q, {step.at}, {step.n}u, {', '.join(operands)})"


def stretch(steps: Sequence[Step], slot_name: Callable[[int], str]) -> str:
    """Each value gets a variable of its own, and the slots change only at the end."""
    values: dict[int, str] = {}  # for each slot written so far
    unmended: dict[str, str] = {}  # for a float result, the host's, whose zeros may be negative
    untested: dict[str, None] = {}  # a NaN in any other result passes on to one of these
    quick, exact = [], []
    for number, step in enumerate(steps):
        operands = [values.get(slot) or slot_name(slot) for slot in (step.a, step.b, step.c)]
        name = f"v{number}"
        if step.op == "move" and step.a in values:
            name = values[step.a]
        elif step.op in _FLOAT_OPERATORS:
            a, b = (unmended.get(each, f"as_operand({each})") for each in operands[:2])
            untested.pop(a, None)
            untested.pop(b, None)
            host = unmended[name] = f"f{number}"
            untested[host] = None
            quick.append(f"fvec {host} = {a} {_FLOAT_OPERATORS[step.op]} {b};")
            quick.append(f"vec {name} = as_result({host});")
            exact.append(f"{name} = exact_{step.op}({operands[0]}, {operands[1]});")
        else:
            quick.append(f"vec {name} = {call(step, operands)};")
            if unmended and step.op not in _INPUTS:
                exact.append(f"{name} = {call(step, operands)};")
        values[step.to] = name
    if untested:
        nans = " | ".join(f"({host} != {host})" for host in untested)
        quick += f"if (UNLIKELY(lane_bits({nans}))) {{", *exact, "}"
    writes = (f"{slot_name(slot)} = {name};" for slot, name in values.items())
    return "\n".join(["{", *quick, *writes, "}"])
