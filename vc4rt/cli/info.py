"""``vc4rt info``: every answer of the platform and its device, without opening the device."""

from __future__ import annotations

import argparse
import json
from typing import Any

import vc4rt
from vc4rt import queries
from vc4rt.cli.terminal import add_backend_option, add_limits_option

_FLOAT_BITS = "DENORM INF_NAN ROUND_TO_NEAREST ROUND_TO_ZERO ROUND_TO_INF FMA SOFT_FLOAT"
_BITS = {
    "TYPE": "DEFAULT CPU GPU ACCELERATOR CUSTOM",
    "QUEUE_PROPERTIES": "OUT_OF_ORDER PROFILING",
    "EXECUTION_CAPABILITIES": "KERNEL NATIVE_KERNEL",
    **dict.fromkeys(("SINGLE_FP_CONFIG", "DOUBLE_FP_CONFIG", "HALF_FP_CONFIG"), _FLOAT_BITS),
}
_CHOICES = {
    "GLOBAL_MEM_CACHE_TYPE": {0: "NONE", 1: "READ_ONLY", 2: "READ_WRITE"},
    "LOCAL_MEM_TYPE": {1: "LOCAL", 2: "GLOBAL"},
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="NAME", help="an add-on to switch on"
    )
    add_backend_option(parser)
    add_limits_option(parser)


def run(arguments: argparse.Namespace) -> None:
    platform = vc4rt.Platform(
        arguments.backend, plugins=arguments.plugin, profile=arguments.device_profile
    )
    answers = {
        "platform": {query.name: platform.get_info(query.name) for query in queries.PLATFORM},
        "device": {**platform.device.get_all_info(), "PLATFORM": platform.name},
    }
    if arguments.json:
        print(json.dumps(answers, indent=2, default=str))
        return
    width = max(map(len, answers["device"]))
    for title, table in answers.items():
        print(title.capitalize())
        for name, value in sorted(table.items(), key=lambda item: (item[0] != "NAME", item[0])):
            for row, line in enumerate(_lines(name, value)):
                print(f"  {'' if row else name:{width}}  {line}".rstrip())


def _lines(name: str, value: Any) -> list[str]:
    if name == "EXTENSIONS":
        return str(value).split()
    if name in _BITS and value:
        words = (word for bit, word in enumerate(_BITS[name].split()) if value >> bit & 1)
        return [f"{value} ({' | '.join(words)})"]
    if name in _CHOICES and value in _CHOICES[name]:
        return [f"{value} ({_CHOICES[name][value]})"]
    return [" ".join(map(str, value)) if isinstance(value, tuple) else str(value)]
