"""Print the polynomials and tables of vc4rt/compiler/frontend/builtins/*.cl.

Each polynomial minimises the largest relative error of the function that it serves (Lawson's
iteration). Coefficients are rounded to float one at a time, and the rest refitted around them.
"""

import math
import re
from fractions import Fraction

import numpy as np

erf, erfc, gamma, lgamma = map(np.vectorize, (math.erf, math.erfc, math.gamma, math.lgamma))


def literal(value):
    return re.sub(r"\.?0*p\+?", "p", float(np.float32(value)).hex()) + "f"


def fit(name, terms, low, high, problem):
    """`problem(x)` gives the polynomial's variable, its ideal value and its error's weight."""
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(2000) + 0.5) / 2000)
    variable, ideal, weight = problem(x)
    basis = np.vander(variable, terms, increasing=True) * np.abs(weight)[:, None]
    rest = ideal * np.abs(weight)
    coefficients = []
    for first in range(terms):
        emphasis = np.ones_like(x)
        for _ in range(60):
            root = np.sqrt(emphasis)
            solution = np.linalg.lstsq(basis[:, first:] * root[:, None], rest * root)[0]
            emphasis *= np.abs(basis[:, first:] @ solution - rest) + 1e-30
            emphasis /= emphasis.sum()
        coefficients.append(np.float32(solution[0]))
        rest = rest - float(coefficients[-1]) * basis[:, first]
    print(f"{name}: {', '.join(map(literal, coefficients))}  // {np.abs(rest).max():.1e}")


def odd(function):
    """function(x) = x + x^3 P(x^2)"""
    return lambda x: (x * x, (function(x) - x) / x**3, x**3 / function(x))


def even(function):
    """function(x) = 1 + x^2 P(x^2)"""
    return lambda x: (x * x, (function(x) - 1) / x**2, x**2 / function(x))


def second_order(function):
    """function(x) = x + x^2 P(x)"""
    return lambda x: (x, (function(x) - x) / x**2, x**2 / function(x))


def whole(function):
    """function(x) = P(x)"""
    return lambda x: (x, function(x), 1 / function(x))


def erfc_factor(t):
    x = 2 / t - 2
    return erfc(x) * np.exp(x * x) / t


def stirling_factor(t):
    x = 1 / t
    return np.exp(lgamma(x) + x - (x - 0.5) * np.log(x))


def pi_fraction(bits=400):
    def arctan_inverse(n):
        return sum(Fraction((-1) ** k, (2 * k + 1) * n ** (2 * k + 1)) for k in range(bits // 4))

    return 16 * arctan_inverse(5) - 4 * arctan_inverse(239)


def pieces(name, value, *widths):
    """Print `value` as a sum of floats with so many significant bits."""
    parts = []
    for width in widths:
        unit = Fraction(2) ** (math.frexp(value)[1] - width)
        parts.append(round(value / unit) * unit)
        value -= parts[-1]
    print(f"{name}: {', '.join(literal(float(part)) for part in parts)}")


def main():
    fit("exp2", 6, -0.501, 0.501, lambda x: (x, (2**x - 1) / x, x / 2**x))
    fit("exp2_small", 3, -1 / 31, 1 / 31, lambda x: (x, (2**x - 1) / x, x))
    fit("exp", 5, -0.348, 0.348, second_order(np.expm1))
    fit("sinh", 3, 0, 0.56, odd(np.sinh))
    fit("cosh", 3, 0, 0.348, even(np.cosh))
    fit("tanh", 5, 0, 0.625, odd(np.tanh))
    fit("log", 8, 0.5**0.5 - 1, 2**0.5 - 1, second_order(np.log1p))
    fit("log2_pair", 4, 0, 0.172, odd(np.arctanh))
    fit("asinh", 5, 0, 0.5, odd(np.arcsinh))
    fit("atanh", 6, 0, 0.5, odd(np.arctanh))
    fit("sin", 3, 0, 0.79, odd(np.sin))
    fit("cos", 4, 0, 0.79, even(np.cos))
    fit("native_sin", 4, 0, 0.25, lambda x: (x * x, np.sin(math.tau * x) / x, x))
    fit("tan", 6, 0, 0.79, odd(np.tan))
    fit("asin", 5, 0, 0.5, odd(np.arcsin))
    fit("atan", 8, 0, 1, odd(np.arctan))
    fit("erf", 5, 0, 0.5, lambda x: (x * x, erf(x) / x - 1, x / erf(x)))
    fit("erfc", 9, 2 / 12.2, 0.8, lambda t: (t - 0.5, erfc_factor(t), 1 / erfc_factor(t)))
    fit("stirling", 7, 1 / 200, 1, whole(stirling_factor))
    fit("inverse_gamma", 9, -1, 1, lambda x: (x, (1 / gamma(2 + x) - 1) / x, x * gamma(2 + x)))
    fit("lgamma", 9, -0.5, 1, whole(lambda x: lgamma(2 + x) / x))
    pieces("pi / 2", pi_fraction() / 2, 12, 12, 12, 24)
    pieces("pi / 2", pi_fraction() / 2, 12, 24)
    pieces("ln 2", math.log(2), 12, 24)
    pieces("log2 e", math.log2(math.e), 12, 24)
    pieces("log2 10", math.log2(10), 12, 24)
    pieces("log10 2", math.log10(2), 12, 24)
    pieces("180 / pi", 180 / math.pi, 12, 24)
    pieces("pi / 180", math.pi / 180, 12, 24)
    for sixteenths in range(16):
        pieces(f"2^({sixteenths}/16)", 2 ** (sixteenths / 16), 24, 24)
    print(f"2 / pi: {int(2 / pi_fraction() * 2**224):056x}")


if __name__ == "__main__":
    main()
