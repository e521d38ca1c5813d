"""Makes a folder in which Debian's Python for an ARM architecture runs vc4rt, under qemu-user.

The packages come from the Debian mirror that this machine's apt uses. They are only unpacked, and
neither chroot nor binfmt_misc is needed: ``usr/bin/python3`` is a script that starts qemu.
"""

from __future__ import annotations

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tools import install

SUITE = "trixie"  # on which Raspberry Pi OS is built
PACKAGES = ("python3-venv", "python3-numpy", "libpython3-dev", "ocl-icd-opencl-dev", "clinfo")
_FOR_TESTS = ("pytest", "pytest-trio")
_GLIBC = "2.41"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Architecture(NamedTuple):
    qemu: str
    triplet: str
    cpu: str  # a Pi's; qemu's default has pointer authentication, which is slow to emulate


ARCHITECTURES = {
    "armhf": Architecture("qemu-arm", "arm-linux-gnueabihf", "cortex-a7"),
    "arm64": Architecture("qemu-aarch64", "aarch64-linux-gnu", "cortex-a53"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=ARCHITECTURES)
    print(prepare(parser.parse_args().architecture) / "usr/bin/python3")


def prepare(name: str) -> Path:
    """Return the folder, with the present source installed. Debian's part is made only once."""
    root = install.ROOT / "build/arm" / name
    stamp, recipe = root / "recipe", Path(__file__).read_text("utf-8") + str(root)
    if not stamp.exists() or stamp.read_text("utf-8") != recipe:
        shutil.rmtree(root, ignore_errors=True)
        unpack(name, root)
        emulate(root, ARCHITECTURES[name])
        stamp.write_text(recipe, "utf-8")
    # This machine's pip is far quicker than an emulated one. Of these packages, only msgpack has a
    # part in C, which it does without.
    pure = [r for r in install.requirements(with_compiler=False) if not r.startswith("numpy")]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--upgrade", "--target"]
    pip.append(str(root / "usr/lib/python3/dist-packages"))
    subprocess.run([*pip, *pure, *_FOR_TESTS], check=True)
    subprocess.run([*pip, "--no-deps", install.ROOT], check=True)
    return root


def unpack(architecture: str, root: Path) -> None:
    (root / "usr/lib").mkdir(parents=True)
    (root / "lib").symlink_to("usr/lib")
    with tempfile.TemporaryDirectory() as scratch:
        for package in download(architecture, Path(scratch)):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)


def download(architecture: str, scratch: Path) -> list[Path]:
    """Fetch the packages and all that they need, with a state that is not the machine's own."""
    sources = scratch / "sources.list"
    sources.write_text(f"deb [signed-by={_KEYRING}] {mirror()} {SUITE} main\n")
    (scratch / "status").touch()
    for folder in ("lists", "archives"):
        (scratch / folder / "partial").mkdir(parents=True)
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Install-Recommends": "false",
        "APT::Sandbox::User": "root",  # apt's own user may not enter the scratch folder
        "Acquire::Languages": "none",
        "Dir::Cache": scratch,
        "Dir::Etc::SourceList": sources,
        "Dir::Etc::SourceParts": "-",
        "Dir::State": scratch,
        "Dir::State::status": scratch / "status",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update", "--error-on=any"], check=True)
    subprocess.run([*apt, "install", "--download-only", *PACKAGES], check=True)
    return sorted((scratch / "archives").glob("*.deb"))


def mirror() -> str:
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    found = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    if not found:
        raise SystemExit("apt knows no Debian mirror; use Debian, and run `apt-get update` first")
    return found[0]


def emulate(root: Path, architecture: Architecture) -> None:
    """Write the scripts ``python3``, ``cc``, and ``qemu`` for any other program."""
    programs, libraries = root / "usr/bin", root / "usr/lib" / architecture.triplet
    for name in ("blas", "lapack"):  # as update-alternatives would
        (libraries / f"lib{name}.so.3").symlink_to(f"{name}/lib{name}.so.3")
    python = (programs / "python3").resolve()
    real_python = str(python.rename(programs / "python3.elf"))
    qemu = [architecture.qemu, "-cpu", architecture.cpu, "-L", str(root)]
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", f"{architecture.triplet}.{_GLIBC}"]
    scripts = {
        python: f'{shlex.join(qemu)} -0 "$0" {shlex.quote(real_python)}',  # $0 tells of a venv
        programs / "qemu": shlex.join(qemu),
        programs / "cc": shlex.join([*zig, "-idirafter", str(root / "usr/include")]),
    }
    for script, command in scripts.items():
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o755)


if __name__ == "__main__":
    main()
