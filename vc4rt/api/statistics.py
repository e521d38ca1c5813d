"""A snapshot of a context, for dashboards and health checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Statistics:
    queue_depths: Mapping[int, int]  # the commands that have not ended, by queue id
    memory_used: int  # bytes in buffers
    memory_total: int
    live_objects: Mapping[str, int]  # by C type, such as "cl_mem"
    commands_completed: int
    commands_failed: int  # cancelled ones included
    busy_seconds: float  # that the device has spent on commands
    utilisation: float  # that, as a share of the time since the context opened
    temperature: float | None  # in degrees Celsius
    throttled: bool  # the governor is holding launches
    device_lost: bool
