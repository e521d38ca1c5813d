"""The tables of limits that a context reports and enforces."""

from __future__ import annotations

import os
from dataclasses import dataclass

from vc4rt.errors import Error, ErrorCode


@dataclass(frozen=True)
class Profile:
    name: str
    max_work_group_size: int
    int64: bool
    printf: bool
    out_of_order: bool  # if not, the queue flag is accepted and commands still run in order
    images: bool = False


DEFAULT = Profile(
    "default", max_work_group_size=256, int64=True, printf=True, out_of_order=True, images=True
)
VC4CL = Profile("vc4cl", max_work_group_size=12, int64=False, printf=False, out_of_order=False)
PROFILES = {profile.name: profile for profile in (DEFAULT, VC4CL)}


def chosen(name: str | None) -> Profile:
    """The profile of this name, or else the one that the environment names."""
    source = "profile" if name else "VC4RT_PROFILE"
    name = name or os.environ.get("VC4RT_PROFILE") or DEFAULT.name
    if not isinstance(name, str) or name not in PROFILES:
        message = f"{source} is {name!r}, and must be one of {', '.join(PROFILES)}"
        raise Error(ErrorCode.INVALID_VALUE, message)
    return PROFILES[name]
