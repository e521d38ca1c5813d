"""Prints the oldest release that pyproject.toml allows of each dependency, as pip constraints."""

import re
import tomllib
from pathlib import Path

with (Path(__file__).parents[1] / "pyproject.toml").open("rb") as file:
    project = tomllib.load(file)["project"]

for requirement in project["dependencies"] + project["optional-dependencies"]["host-opencl"]:
    if floor := re.match(r"([\w.-]+)>=([\d.]+)", requirement):
        print(f"{floor[1]}=={floor[2]}")
