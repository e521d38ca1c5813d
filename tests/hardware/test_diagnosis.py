import errno

import pytest
from vc4rt_mailbox_hw import MailboxHardware

from tests.hardware import standin
from tests.hardware.standin import StandIn
from vc4rt import profiles
from vc4rt.errors import Error

DEVICE_TREE = "/proc/device-tree/compatible"


def pc(container=False):
    pi = StandIn()
    pi.files, pi.nodes = {"/.dockerenv": b""} if container else {}, {}
    return pi


def with_nodes(container=False, revision=standin.PI_3, **nodes):
    pi = StandIn(revision)
    pi.nodes |= {f"/dev/{name.replace('_', '-')}": number for name, number in nodes.items()}
    if container:
        del pi.files[DEVICE_TREE]
        pi.files["/.dockerenv"] = b""
    return pi


def kms():
    pi = StandIn()
    pi.use_kms()
    return pi


MACHINES = {
    "pc": (pc, "not a Raspberry Pi", "qpu_sim"),
    "container on a pc": (lambda: pc(container=True), "not a Raspberry Pi", "qpu_sim"),
    "pi 4": (lambda: StandIn(standin.PI_4), "Pi 4 or later", "host_opencl"),
    "pi 5 in a container": (lambda: with_nodes(True, standin.PI_5), "Pi 4 or later", "qpu_sim"),
    "kms": (kms, "KMS overlay", "remove dtoverlay=vc4-kms-v3d"),
    "no group": (lambda: with_nodes(vcio=errno.EACCES), "may not open /dev/vcio", "group video"),
    "no group for memory": (lambda: with_nodes(vcsm_cma=errno.EACCES), "vcsm-cma", "group video"),
    "no node": (lambda: with_nodes(True, vcio=errno.ENOENT), "container", "--device /dev/vcio"),
    "no memory node": (
        lambda: with_nodes(True, vcsm_cma=errno.ENOENT),
        "container",
        "--device /dev/vcsm-cma",
    ),
    "mainline kernel": (lambda: with_nodes(vcio=errno.ENOENT), "/dev/vcio", "own kernel"),
    "vcsm not started": (lambda: with_nodes(vcsm_cma=errno.EPERM), "vcsm-cma", "full firmware"),
    "gpu_mem=16": (lambda: StandIn(gpu_mem=16 << 20), "too little GPU memory", "gpu_mem=64"),
    "no cma": (lambda: StandIn(cma=0), "no CMA memory", "cma=256M"),
}


@pytest.mark.parametrize(("make", "cause", "cure"), MACHINES.values(), ids=MACHINES)
def test_doctor_and_the_error_both_name_cause_and_cure(make, cause, cure):
    pi = make()
    backend = MailboxHardware(system=pi)
    last = backend.vc4rt_diagnose()[-1]
    assert last.level == "problem" and cause in last.message and cure in last.cure
    with pytest.raises(Error, match=f"{cause}.*{cure}"):
        backend.vc4rt_open_device(profiles.DEFAULT)
    assert pi.leftovers() == ([], 0, False)


@pytest.mark.parametrize(
    ("revision", "soc"),
    [(standin.PI_1, "2835"), (standin.ZERO_W, "2835"), (standin.PI_2, "2836"), (0x902120, "2837")],
)
def test_a_healthy_board(revision, soc):
    pi = StandIn(revision)
    pi.unknown_tags.add(0x30046)
    findings = MailboxHardware(system=pi).vc4rt_diagnose()
    assert {finding.level for finding in findings} == {"ok"}
    assert findings[0].message.startswith(f"BCM{soc}")


def test_what_does_not_stop_the_gpu_is_a_warning():
    pi = StandIn(cma=8 << 20)
    pi.use_kms(refuses=False)
    pi.throttled = 0x50005
    findings = MailboxHardware(system=pi).vc4rt_diagnose()
    warnings = " ".join(finding.message for finding in findings if finding.level == "warning")
    assert all(word in warnings for word in ("KMS", "voltage", "slowed", "too little GPU memory"))
    assert findings[-1].level == "ok"
