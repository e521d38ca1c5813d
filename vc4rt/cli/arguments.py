"""Kernel arguments and launch sizes, from the words of a command line."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vc4rt
from vc4rt.api import dtypes
from vc4rt.cli import images
from vc4rt.cli.programs import declaration
from vc4rt.cli.terminal import CommandError
from vc4rt.signature import AddressSpace, Parameter, Signature


def sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d{1,18}([,x]\d{1,18})*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 1024 or 640,480")
    return tuple(map(int, re.split("[,x]", text)))


def parse_arguments(signature: Signature, words: Sequence[str]) -> list[Any]:
    """Return one value for each parameter.

    That of a buffer is the array to fill it with, and those of images and samplers describe them.
    """
    names = [parameter.name for parameter in signature.parameters]
    named: dict[str, str] = {}
    unnamed = []
    for word in words:
        name, equals, text = word.partition("=")
        path, _ = images.split_path(word)
        if not equals or not name.isidentifier() or (name not in names and os.path.exists(path)):
            unnamed.append(word)
        elif name not in names:
            raise CommandError(f"{declaration(signature)} has no parameter {name}")
        elif named.setdefault(name, text) != text:
            raise CommandError(f"argument {name} is given twice")
    if len(named) + len(unnamed) != len(names):
        count = len(named) + len(unnamed)
        raise CommandError(f"{declaration(signature)} takes {len(names)} arguments, not {count}")
    values = []
    for parameter in signature.parameters:
        text = named[parameter.name] if parameter.name in named else unnamed.pop(0)
        try:
            values.append(_value(parameter, text))
        except (ValueError, TypeError, MemoryError, argparse.ArgumentTypeError) as error:
            title = f"argument {parameter.name} ({parameter.type_name})"
            raise CommandError(f"{title} cannot be {text.strip()!r}: {error}") from None
    return values


def _value(parameter: Parameter, text: str) -> Any:
    if parameter.sampler:
        return images.sampler_mode(text)
    if parameter.image and text.startswith("zeros:"):
        shape, _, suffix = text.removeprefix("zeros:").partition(":")
        return images.image_request(sizes(shape), parameter.image, suffix)
    if parameter.image:
        path, suffix = images.split_path(text)
        return images.image_request(_load(path), parameter.image, suffix)
    if parameter.space is AddressSpace.LOCAL:
        if not text.isdecimal():
            raise ValueError("give the size of its local memory in bytes")
        return vc4rt.Local(int(text))
    if parameter.space is AddressSpace.PRIVATE:
        return _load(text) if text.lower().endswith(".npy") else _numbers(text)
    if text == "null":
        return None
    array = _zeros(parameter, text) if text.startswith("zeros:") else _load(text)
    if not array.nbytes:
        raise ValueError("it is empty")
    _check_elements(parameter, array.dtype)
    return array


def _numbers(text: str) -> list[int | float]:
    numbers: list[int | float] = []
    for word in text.split(","):
        if re.fullmatch(r"\s*[-+]?(0[xXbB]\w+|\d+)\s*", word):
            numbers.append(int(word, 0 if re.search("[xXbB]", word) else 10))
            continue
        try:
            numbers.append(float(re.sub(r"(?<=[\d.])[fF]$", "", word)))
        except ValueError:
            raise ValueError("give a number, or numbers with commas between") from None
    return numbers


def _zeros(parameter: Parameter, text: str) -> NDArray[Any]:
    shape, _, name = text.removeprefix("zeros:").partition(":")
    if name:
        return np.zeros(sizes(shape), name)
    element = dtypes.parse(parameter.base_type.removesuffix("*"))
    if element is None:
        raise ValueError(f"name the type of its elements too, as in zeros:{shape}:float32")
    code, width = element
    components = () if width == 1 else (4 if width == 3 else width,)
    return np.zeros((*sizes(shape), *components), code)


def _load(path: str) -> NDArray[Any]:
    try:  # mapping checks the header against the file's size before any memory is taken
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, TokenError) as error:
        raise ValueError(f"it is not a whole array from numpy.save ({error})") from None
    return np.asarray(array, array.dtype.newbyteorder("<"), order="C")


def _check_elements(parameter: Parameter, given: np.dtype[Any]) -> None:
    """Catch numpy's default float64 and int64. Bytes may stand for anything, either way round."""
    element = dtypes.parse(parameter.base_type.removesuffix("*"))
    if given.hasobject or given.kind == "U":
        raise ValueError(f"it holds {given}, and not numbers")
    if element is None or given.kind not in "iufc":
        return
    wanted = np.dtype(element[0])
    given = np.finfo(given).dtype if given.kind == "c" else given
    alike = given.itemsize == wanted.itemsize and (given.kind == "f") == (wanted.kind == "f")
    if not alike and 1 not in (given.itemsize, wanted.itemsize):
        raise ValueError(f"it holds {given}; save it with .astype('{wanted}')")
