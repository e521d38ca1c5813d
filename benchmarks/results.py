"""The latest figures of each section, kept so that running one leaves the others in place."""

from __future__ import annotations

import datetime
import json
import os
import platform
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.section import SECTIONS, Figure

_PATH = Path(__file__).with_name("results.json")


@dataclass(frozen=True)
class Run:
    date: str
    machine: str
    method: str
    figures: list[Figure]

    @classmethod
    def today(cls, method: str, figures: list[Figure]) -> Run:
        return cls(datetime.date.today().isoformat(), _machine(), method, figures)


def load() -> dict[str, Run]:
    stored = json.loads(_PATH.read_text(encoding="utf-8")) if _PATH.exists() else {}
    return {
        name: Run(**run | {"figures": [Figure(**figure) for figure in run["figures"]]})
        for name, run in stored.items()
    }


def save(runs: dict[str, Run]) -> None:
    stored = {name: asdict(runs[name]) for name in SECTIONS if name in runs}
    for run in stored.values():
        run["figures"] = [
            {field: value for field, value in figure.items() if value not in (None, "")}
            for figure in run["figures"]
        ]
    _PATH.write_text(json.dumps(stored, indent=1, default=float) + "\n", encoding="utf-8")


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = facts.get("flags", facts.get("Features", "")).split()
    vectors = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    parts = (
        facts.get("model name") or facts.get("Model") or platform.machine(),
        f"{os.cpu_count()} cores",
        next((name for flag, name in vectors.items() if flag in flags), ""),
        platform.system(),
        f"Python {platform.python_version()}",
    )
    return ", ".join(filter(None, parts))
