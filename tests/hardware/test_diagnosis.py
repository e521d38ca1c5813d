import errno

import pytest
from vc4rt_mailbox_hw import MailboxHardware
from vc4rt_mailbox_hw.system import LINUX

from tests.hardware import standin
from tests.hardware.standin import StandIn
from vc4rt import profiles
from vc4rt.errors import Error

DEVICE_TREE = "/proc/device-tree/compatible"
ROOT_ONLY, VIDEO = (0o600, "root", "root", 0), {"video"}
RULE = 'KERNEL=="vcio", GROUP="video", MODE="0660"'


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


def forbidden(node=(0o660, "root", "video", 44), active=frozenset(), granted=frozenset()):
    pi = with_nodes(vcio=errno.EACCES)
    pi.owners["/dev/vcio"] = node
    pi.user.active, pi.user.granted = active, active | granted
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
    "kms": (kms, "KMS overlay", "with dtoverlay=cma,cma-256 and reboot; the desktop needs"),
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
    "no cma": (lambda: StandIn(cma=0), "no CMA memory", "put dtoverlay=cma,cma-256"),
    "root only": (lambda: forbidden(ROOT_ONLY, VIDEO), "root:root with mode 0600", RULE),
    "root only, and no group": (lambda: forbidden(ROOT_ONLY), "0600", "usermod -aG video"),
    "no rights for the group": (lambda: forbidden((0o600, "root", "video", 44)), "0600", RULE),
    "the group root": (lambda: forbidden((0o660, "root", "root", 0)), "root:root", RULE),
    "another group": (lambda: forbidden((0o660, "root", "gpu", 99), VIDEO), "root:gpu", "-aG gpu"),
    "an old session": (lambda: forbidden(granted=VIDEO), "root:video", "session began before"),
    "a sandbox": (lambda: forbidden(active=VIDEO), "root:video", "sandbox"),
    "no group in a container": (
        lambda: with_nodes(True, vcio=errno.EACCES),
        "may not open",
        "--group-add 44",
    ),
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


def test_a_member_of_video_is_not_told_to_join_it():
    assert (
        "usermod"
        not in MailboxHardware(system=forbidden(ROOT_ONLY, VIDEO)).vc4rt_diagnose()[-1].cure
    )


def test_the_real_permissions_of_a_file_of_our_own(tmp_path):
    (node := tmp_path / "node").touch()
    node.chmod(0o640)
    assert LINUX.permissions(str(node)) == (0o640, node.owner(), node.group(), node.stat().st_gid)
    assert node.group() in LINUX.groups().active


@pytest.mark.parametrize(
    ("ram_mib", "cma_mib", "advice"),
    [
        (180, 64, "cma,cma-96"),
        (430, 64, "cma,cma-128"),
        (430, 128, "cma,cma-192"),
        (430, 256, "no larger pool"),
        (920, 64, "cma,cma-256"),
    ],
)
def test_the_advice_on_memory_fits_the_board(ram_mib, cma_mib, advice):
    pi = StandIn(cma=cma_mib << 20)
    pi.ram_kib = ram_mib << 10
    assert advice in " ".join(f.message for f in MailboxHardware(system=pi).vc4rt_diagnose())


def test_cma_on_the_command_line_is_a_warning():
    pi = StandIn()
    pi.files["/proc/cmdline"] = b"console=tty1 cma=256M rootwait\n"
    (warning,) = (f for f in MailboxHardware(system=pi).vc4rt_diagnose() if f.level != "ok")
    assert "camera" in warning.message and "dtoverlay=cma,cma-256" in warning.cure
