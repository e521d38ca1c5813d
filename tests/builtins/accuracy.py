"""The math functions' error in ulp, against float64.

`python -m tests.builtins.accuracy [FUNCTION...]` prints the table in docs/reference/builtins.md.
"""

import math
import sys
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.builtins.device import evaluate

TINY, HUGE = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
EDGES = [0, TINY, 2**-24, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 2**23, 2**24, 2**31, HUGE, np.inf, np.nan]
SPECIAL = np.float32([*EDGES, *(-edge for edge in EDGES)])
SPECIAL_INTEGERS = np.int32([0, 1, -1, 2, -2, 3, -3, 127, -126, 300, 2**31 - 1, -(2**31)])

# These overflow as the operators do, to FLT_MAX or to infinity. All others give infinity.
TRUNCATING = ("fdim",)


def sinpi(x):
    nearest = np.rint(x)
    size = np.sin(np.pi * (x - nearest)) * (1 - 2 * np.abs(np.fmod(nearest, 2)))
    return np.where(size == 0, np.copysign(0, x), size)


def cospi(x):
    return sinpi(0.5 - np.abs(np.fmod(x, 2))) + 0.0


def scalar(function, on_overflow=np.inf, on_pole=np.nan):
    def guarded(*arguments):
        try:
            return function(*arguments)
        except OverflowError:
            return on_overflow
        except ValueError:
            return on_pole

    return np.vectorize(guarded, otypes=[float])


def tgamma(x):
    return np.where(x == 0, np.copysign(np.inf, x), scalar(math.gamma)(x))


def powr(x, y):
    undefined = (x < 0) | np.isnan(x) | np.isnan(y) | np.isnan(y * np.log(np.abs(x)))
    return np.where(undefined, np.nan, np.abs(x) ** y)


def rootn(x, n):
    odd = n % 2 == 1
    root = np.abs(x) ** (1 / n)
    return np.where((n == 0) | ((x < 0) & ~odd), np.nan, np.where(odd, np.copysign(root, x), root))


def toward_zero(exact, excess=0.0):
    """Round `exact + excess` to float as the device does; `excess` is what float64 dropped."""
    near = exact.astype(np.float32)
    over = np.isfinite(near) & (((exact - near) + excess) * np.sign(near) < 0)
    return np.where(over, np.nextafter(near, np.float32(0)), near).astype(float)


def add(x, y):
    total = x + y
    return toward_zero(total, (x - (total - (total - x))) + (y - (total - x)))


def by_magnitude(x, y, prefer, tie):
    return np.where(prefer(abs(x), abs(y)), x, np.where(prefer(abs(y), abs(x)), y, tie(x, y)))


def fract(x):
    return np.where(np.isinf(x) | (x == 0), np.copysign(0, x), add(x, -np.floor(x)))


def logb(x):
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x)))


class Function(NamedTuple):
    limit: float | None  # in ulp; None where the specification sets none
    reference: Callable
    spans: tuple = (10,)  # the size of each argument's interesting values; `int` for an integer
    pointer: str = ""  # the last argument, if it has a second result
    signed_zero: bool = True  # whether the sign of a zero result is fixed


FUNCTIONS = {
    "x / y": Function(3, np.divide, (10, 10)),
    "acos": Function(4, np.arccos, (1,)),
    "acosh": Function(4, np.arccosh),
    "acospi": Function(5, lambda x: np.arccos(x) / np.pi, (1,)),
    "asin": Function(4, np.arcsin, (1,)),
    "asinh": Function(4, np.arcsinh),
    "asinpi": Function(5, lambda x: np.arcsin(x) / np.pi, (1,)),
    "atan": Function(5, np.arctan),
    "atan2": Function(6, np.arctan2, (10, 10)),
    "atan2pi": Function(6, lambda y, x: np.arctan2(y, x) / np.pi, (10, 10)),
    "atanh": Function(5, np.arctanh, (1,)),
    "atanpi": Function(5, lambda x: np.arctan(x) / np.pi),
    "cbrt": Function(4, np.cbrt),
    "ceil": Function(0, np.ceil),
    "copysign": Function(0, np.copysign, (10, 10)),
    "cos": Function(4, np.cos, (8000,)),
    "cosh": Function(4, np.cosh, (90,)),
    "cospi": Function(4, cospi),
    "degrees": Function(2, np.degrees),
    "erf": Function(16, scalar(math.erf), (5,)),
    "erfc": Function(16, scalar(math.erfc), (11,)),
    "exp": Function(4, np.exp, (90,)),
    "exp10": Function(4, lambda x: 10**x, (40,)),
    "exp2": Function(4, np.exp2, (130,)),
    "expm1": Function(4, np.expm1, (90,)),
    "fabs": Function(0, np.abs),
    "fdim": Function(0, lambda x, y: np.where(x <= y, 0, add(x, -y)), (10, 10)),
    "floor": Function(0, np.floor),
    "fma": Function(0, lambda x, y, z: add(x * y, z), (10, 10, 100)),
    "fmax": Function(0, np.fmax, (10, 10), signed_zero=False),
    "fmin": Function(0, np.fmin, (10, 10), signed_zero=False),
    "fmod": Function(0, np.fmod, (1000, 10)),
    "fract": Function(0, fract, pointer="&spare"),
    "frexp": Function(0, lambda x: np.frexp(x)[0], pointer="&spare_int"),
    "hypot": Function(4, np.hypot, (10, 10)),
    "ldexp": Function(0, lambda x, n: x * np.exp2(np.clip(n, -500, 500)), (10, int)),
    "lgamma": Function(None, scalar(math.lgamma, on_pole=np.inf), (40,)),
    "log": Function(4, np.log),
    "log10": Function(4, np.log10),
    "log1p": Function(4, np.log1p),
    "log2": Function(4, np.log2),
    "logb": Function(0, logb),
    "maxmag": Function(
        0, lambda x, y: by_magnitude(x, y, np.greater, np.fmax), (10, 10), signed_zero=False
    ),
    "minmag": Function(
        0, lambda x, y: by_magnitude(x, y, np.less, np.fmin), (10, 10), signed_zero=False
    ),
    "modf": Function(0, lambda x: np.modf(x)[0], pointer="&spare"),
    "nextafter": Function(0, lambda x, y: np.nextafter(np.float32(x), np.float32(y)), (10, 10)),
    "pow": Function(16, np.power, (3, 260)),
    "pown": Function(16, np.power, (3, int)),
    "powr": Function(16, powr, (3, 260)),
    "radians": Function(2, np.radians),
    "remainder": Function(0, scalar(math.remainder), (1000, 10)),
    "remquo": Function(0, scalar(math.remainder), (1000, 10), pointer="&spare_int"),
    "rint": Function(0, np.rint),
    "rootn": Function(16, rootn, (10, int)),
    "round": Function(0, lambda x: np.trunc(x + np.copysign(0.5, x))),
    "rsqrt": Function(4, lambda x: 1 / np.sqrt(x)),
    "sin": Function(4, np.sin, (8000,)),
    "sincos": Function(4, np.sin, (8000,), pointer="&spare"),
    "sinh": Function(4, np.sinh, (90,)),
    "sinpi": Function(4, sinpi),
    "sqrt": Function(4, np.sqrt),
    "tan": Function(5, np.tan, (8000,)),
    "tanh": Function(5, np.tanh),
    "tanpi": Function(6, lambda x: sinpi(x) / cospi(x)),
    "tgamma": Function(16, tgamma, (44,)),
    "trunc": Function(0, np.trunc),
}


def draw(rng, span, count):
    """Mix the whole range of floats, the span, and the neighbours of its telling points."""
    if span is int:
        return np.int32(rng.integers(-(2**31), 2**31, count) >> rng.integers(0, 32, count))
    anything = rng.integers(0, 2**32, count, dtype=np.uint32).view(np.float32)
    spread = rng.uniform(-span, span, count)
    shrunk = spread * 2 ** rng.uniform(-14, 0, count)
    unit = rng.choice([0.5, 1, np.pi / 2], count)
    offset = rng.uniform(-1, 1, count) * 2 ** rng.uniform(-26, -2, count)
    close = np.rint(spread * 2 ** rng.uniform(-4, 0, count) / unit) * unit * (1 + offset)
    kinds = [anything, *map(np.float32, (spread, shrunk, close))]
    values = np.choose(rng.integers(0, len(kinds), count), kinds)
    return np.where(np.abs(values) < TINY, np.float32(0), values)


def arguments(name, count, seed):
    """Return every combination of special values, followed by `count` drawn ones."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    spans = FUNCTIONS[name].spans
    special = SPECIAL[::3] if len(spans) == 3 else SPECIAL
    grid = np.meshgrid(*(SPECIAL_INTEGERS if span is int else special for span in spans))
    return [
        np.concatenate([axis.ravel(), draw(rng, span, count)])
        for axis, span in zip(grid, spans, strict=True)
    ]


def ulps(result, exact, signed_zero=True, may_saturate=False):
    """Return the errors. Results may flush to zero."""
    result, exact = result.astype(float), exact.astype(float)
    bounded = np.clip(exact, -(2.0**128), 2.0**128)
    unit = np.exp2(np.clip(np.frexp(bounded)[1], -125, 128) - 24.0)
    error = np.abs(np.clip(result, -(2.0**128), 2.0**128) - bounded) / np.where(
        exact == 0, 2.0**-149, unit
    )
    flushed = np.maximum(np.abs(exact) - TINY, 0) / 2.0**-149
    error = np.where(result == 0, np.minimum(error, flushed), error)
    overflowed = may_saturate & (np.abs(exact) > HUGE) & (result == np.copysign(HUGE, exact))
    wrong = np.isnan(result) != np.isnan(exact)
    if signed_zero:
        wrong |= (exact == 0) & (np.signbit(result) != np.signbit(exact))
    return np.where(wrong, np.inf, np.where(np.isnan(exact) | overflowed, 0, error))


def call(name, *operands):
    if name == "x / y":
        return " / ".join(operands)
    return f"{name}({', '.join(filter(None, (*operands, FUNCTIONS[name].pointer)))})"


def errors(name, inputs, result, signed_zero=True):
    function = FUNCTIONS[name]
    exact = function.reference(*(values.astype(float) for values in inputs))
    found = ulps(result, exact, signed_zero and function.signed_zero, name in TRUNCATING)
    if name == "lgamma":  # it has zeros among the negative numbers, where ulps mean little
        return np.where(inputs[0] < 0, np.fmin(found, np.abs(result - exact) * 2**23), found)
    return found


def worst(name, count, seed=0, engine="fast"):
    """Return the largest error and the arguments that give it."""
    with np.errstate(all="ignore"):
        inputs = arguments(name, count, seed)
        expression = call(name, *"abc"[: len(inputs)])
        result = evaluate(expression, np.float32, *inputs, engine=engine, seed=seed)
        found = errors(name, inputs, result)
    return found.max(), [values[found.argmax()] for values in inputs]


def sweep(name):
    """Only the checked engine varies the SFU's error and what overflow gives, by seed."""
    runs = [(1_000_000, 0, "fast"), *((10_000, seed, "checked") for seed in range(1, 5))]
    return max((worst(name, *run) for run in runs), key=lambda found: found[0])


def main(names):
    cells = []
    for name in names or FUNCTIONS:
        error, limit = sweep(name)[0], FUNCTIONS[name].limit
        cells.append(
            f"`{name}` | {math.ceil(error * 10) / 10:g} | {'none' if limit is None else limit}"
        )
    rows = math.ceil(len(cells) / 3)
    print("| Function | Worst | Limit " * 3 + "|\n" + "|---" * 9 + "|")
    for row in range(rows):
        print(f"| {' | '.join(cells[row::rows])} |")


if __name__ == "__main__":
    main(sys.argv[1:])
