"""The real driver against the stand-in, below the actors."""

import errno
import os
import random
import struct
import subprocess
import sys
import threading

import numpy as np
import pytest
from vc4rt_mailbox_hw import MailboxHardware, gpu
from vc4rt_mailbox_hw.heap import BLOCK_BYTES
from vc4rt_mailbox_hw.system import LINUX

from tests.hardware import standin
from tests.hardware.standin import StandIn, failure
from vc4rt import profiles
from vc4rt.errors import DeviceLostError, Error, ErrorCode
from vc4rt.plugins.contracts import CodeLaunch, Span
from vc4rt.qpu.assembler import assemble

NOTHING = ([], 0, False)
STORE = assemble("""
    ldi vw_setup, 0x1a00
    mov vpm, unif
    ldi vw_setup, 0x80904000
    mov vw_addr, unif
    mov -, vw_wait
    mov irq, 1
    nop; end
    nop
    nop
""")
ENDLESS = assemble("again: brr again\nnop\nnop\nnop")


class Context:
    def __init__(self, pi, route=None):
        self.backend = MailboxHardware(route, system=pi)
        self.device = self.backend.vc4rt_open_device(profiles.DEFAULT)
        self.allocate = self.device.machine.allocate
        self.close = self.device.close

    def store(self, number, code=STORE):
        memory = self.allocate(64)
        launch = CodeLaunch(code, ((number, memory.address),), (Span(memory, 0, 64),))
        job = self.backend.vc4rt_launch_code(self.device, launch)
        try:
            assert not job.quick
            assert job.advance(0.01)
            return int(contents(memory).view("<u4")[15])
        finally:
            job.close()
            memory.free()


def contents(memory):
    data = np.empty(memory.size, np.uint8)
    memory.read(0, data)
    return data


@pytest.fixture(params=["cma", "mailbox"])
def pi(request):
    pi = StandIn() if request.param == "cma" else StandIn(root=True, cma=0)
    pi.most_instructions = 2000
    return pi


@pytest.mark.parametrize("name", standin.VARIANTS)
def test_runs_code_and_leaves_nothing_behind(name):
    pi = StandIn(**standin.VARIANTS[name])
    context = Context(pi)
    assert context.store(7) == 7
    assert pi.dispatches == [12, 1, 12]  # a roll call before and after
    context.close()
    assert pi.leftovers() == NOTHING


def test_idle_contexts_give_up_their_spare_blocks(pi):
    busy, *idle = contexts = [Context(pi) for _ in range(8)]
    for context in idle:
        context.allocate(64).free()
    size = 44 << 20
    assert busy.allocate(size).size == size
    assert idle[0].store(7) == 7
    for context in contexts:
        context.close()
    assert pi.leftovers() == NOTHING


def test_the_pool_in_use_is_reported_though_a_better_one_has_appeared():
    pi = StandIn(root=True, cma=128 << 20)
    pi.nodes["/dev/vcsm-cma"] = errno.ENOENT
    context = Context(pi)
    before = context.backend.chip()
    pi.nodes["/dev/vcsm-cma"] = 0
    assert context.backend.chip() == before
    assert any("gpu_mem, through" in each.message for each in context.backend.vc4rt_diagnose())
    context.close()
    assert context.backend.chip().memory_bytes == 128 << 20 != before.memory_bytes


def test_root_prefers_cma_unless_told():
    pi = StandIn(root=True)
    for route, handles in [(None, 0), ("mailbox", 1)]:
        context = Context(pi, route)
        assert len(pi.handles) == handles
        context.close()
    with pytest.raises(Error, match="route"):
        MailboxHardware("vchiq")


def test_copies_of_any_alignment(pi):
    rng = random.Random(1)
    memory = Context(pi).allocate(200_001)
    model = np.zeros(memory.size, np.uint8)
    for _ in range(60):
        size = rng.choice([0, 1, 3, 63, 64, 65, 1000, 140_000])
        offset = rng.randrange(memory.size - size + 1)
        data = np.frombuffer(rng.randbytes(size + 1), np.uint8)[1:]
        memory.write(offset, data)
        model[offset : offset + size] = data
        back = np.empty(size + 3, np.uint8)[3:]
        memory.read(offset, back)
        assert np.array_equal(back, data)
    assert np.array_equal(contents(memory), model)


def test_many_buffers_share_few_blocks_and_start_as_zeros(pi):
    context = Context(pi)
    idle = pi.leftovers()[1]
    for _ in range(2):
        buffers = [context.allocate(20_000) for _ in range(300)]
        assert pi.leftovers()[1] == idle + 2 * BLOCK_BYTES
        for buffer in buffers:
            assert not contents(buffer).any()
            buffer.write(0, np.full(buffer.size, 9, np.uint8))
            buffer.free()
        assert pi.leftovers()[1] == idle + BLOCK_BYTES


def test_out_of_memory_gives_the_figures_and_the_cure(pi):
    context = Context(pi)
    first = context.allocate(40 << 20)
    for size in (40 << 20, 1 << 40):
        with pytest.raises(
            Error, match=rf"{size:,} bytes .* 25,\d+,\d+ are free.*reboot"
        ) as caught:
            context.allocate(size)
        assert caught.value.code == ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE
    first.free()
    assert context.allocate(40 << 20).size == 40 << 20


def test_the_last_megabyte_can_be_had():
    assert Context(StandIn(cma=1 << 20)).store(3) == 3


def test_freed_and_closed_memory_is_an_error_not_a_crash(pi):
    context = Context(pi)
    freed, closed = context.allocate(64), context.allocate(64)
    freed.free()
    context.close()
    for memory in (freed, closed):
        with pytest.raises(Error, match="freed"):
            contents(memory)
        memory.free()


@pytest.mark.parametrize("number", [errno.EINVAL, errno.EFAULT, errno.ENOMEM, errno.ETIMEDOUT])
@pytest.mark.parametrize("tag", [0x10002, 0x10006, standin.ALLOCATE, standin.LOCK])
def test_a_failed_call_while_opening_leaks_nothing(tag, number):
    pi = StandIn(root=True, cma=0)
    pi.faults[tag] = [failure(number)]
    with pytest.raises(Error, match=os.strerror(number)):
        Context(pi)
    assert pi.leftovers() == NOTHING
    assert Context(pi).store(1) == 1


@pytest.mark.parametrize(
    ("cma", "key", "fault"),
    [
        (0, standin.ALLOCATE, (0,)),
        (0, standin.LOCK, (0,)),
        (64 << 20, "vcsm", failure(errno.ENOMEM)),
        (64 << 20, "vcsm", failure(errno.EINVAL)),
        (64 << 20, "vcsm", 1 << 32),
    ],
)
def test_a_refused_block_leaks_nothing(cma, key, fault):
    pi = StandIn(root=True, cma=cma)
    context = Context(pi)
    pi.faults[key] = [fault] * 2
    with pytest.raises(Error) as caught:
        context.allocate(BLOCK_BYTES)
    pi.faults.clear()
    assert caught.value.code == ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE
    assert context.store(2) == 2
    context.close()
    assert pi.leftovers() == NOTHING


def test_a_cma_block_that_the_firmware_has_yet_to_let_go_is_waited_for():
    pi = StandIn()
    context = Context(pi)
    context.allocate(40 << 20).free()
    pi.faults["vcsm"] = [failure(errno.ENOMEM)]
    assert context.allocate(40 << 20).size == 40 << 20


def test_a_pi_1_whose_arm_bypasses_the_l2_cache():
    pi = StandIn(**standin.VARIANTS["mailbox-32"])
    pi.disable_l2_cache()
    assert Context(pi).store(8) == 8


def test_signals_do_not_fail_the_cma_calls():
    pi = StandIn()
    pi.faults = {key: [failure(errno.EINTR)] * 3 for key in ("vcsm", "sync")}
    assert Context(pi).store(5) == 5


def test_strict_dev_mem():
    pi = StandIn(root=True, cma=0)
    pi.map_error = errno.EPERM
    with pytest.raises(Error, match=r"does not let /dev/mem map.*vcsm-cma"):
        Context(pi)
    assert pi.leftovers() == NOTHING


def test_an_unknown_tag_is_not_mistaken_for_an_answer():
    pi = StandIn(root=True, cma=0)
    pi.unknown_tags.add(standin.ALLOCATE)
    with pytest.raises(Error, match="ALLOCATE failed: this firmware does not know it"):
        Context(pi)


def test_qpus_that_were_on_already_are_used_and_left_on(pi):
    pi.enabled = True
    context = Context(pi)
    assert context.store(4) == 4
    context.close()
    assert pi.leftovers() == ([], 0, True)


def test_qpus_that_a_dead_process_left_stuck_are_reset(pi):
    pi.enabled = pi.hung = True
    assert Context(pi).store(4) == 4


def test_a_launch_that_claims_success_but_stores_nothing_fails_the_probe(pi):
    pi.faults[standin.EXECUTE] = [(0,)] * 9
    with pytest.raises(Error, match="did not run a test kernel"):
        Context(pi)


@pytest.mark.parametrize(
    "faults",
    [
        {},
        {standin.EXECUTE: [failure(errno.EINVAL)]},
        # The firmware's late reply spoils the call after the one that Linux gave up on.
        {standin.EXECUTE: [failure(errno.ETIMEDOUT)], standin.ENABLE: [failure(errno.EINVAL)]},
    ],
)
def test_a_time_out_loses_one_context_and_the_others_go_on(pi, faults):
    guilty, bystander = Context(pi), Context(pi)
    pi.faults = {tag: list(errors) for tag, errors in faults.items()}
    with pytest.raises(DeviceLostError, match="a new context will work"):
        guilty.store(0, ENDLESS)
    with pytest.raises(DeviceLostError, match="open a new one"):
        guilty.store(1)
    assert bystander.store(2) == 2
    guilty.close()
    bystander.close()
    assert pi.leftovers() == NOTHING


def test_memory_stays_out_of_reuse_while_a_qpu_may_be_running(pi):
    pi.reset_cures = False
    guilty, bystander = Context(pi), Context(pi)
    large = guilty.allocate(2 * BLOCK_BYTES)
    with pytest.raises(DeviceLostError, match="reboot"):
        guilty.store(0, ENDLESS)
    held = pi.leftovers()[1]
    with pytest.raises(DeviceLostError, match="not recovered"):
        bystander.store(1)
    large.free()
    guilty.close()
    bystander.close()
    gpu.release_all()
    with pytest.raises(Error, match="reboot"):
        Context(pi)
    assert pi.leftovers()[1] == held

    pi.reset_cures = True
    fresh = Context(pi)
    assert fresh.store(3) == 3
    fresh.close()
    assert pi.leftovers() == NOTHING


def test_a_message_that_linux_could_not_send_loses_nothing(pi):
    context = Context(pi)
    pi.faults[standin.EXECUTE] = [failure(errno.ENOMEM)]
    with pytest.raises(Error) as caught:
        context.store(1)
    assert not isinstance(caught.value, DeviceLostError)
    assert context.store(2) == 2


def test_contexts_on_threads_share_the_gpu(pi):
    results = {}

    def work(base):
        context = Context(pi)
        results[base] = [context.store(base + i) for i in range(8)]
        context.close()

    threads = [threading.Thread(target=work, args=(base,)) for base in (100, 200, 300)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {base: list(range(base, base + 8)) for base in (100, 200, 300)}
    assert pi.leftovers() == NOTHING


def test_a_second_process_is_refused_but_may_look(pi):
    pi.locked_by = "another process"
    with pytest.raises(Error, match="another process"):
        Context(pi)
    assert MailboxHardware(system=pi).chip().memory_bytes == 64 << 20
    assert pi.leftovers() == NOTHING


def test_a_forked_child_neither_uses_nor_frees_its_parents_gpu():
    script = """if True:
        import os, pytest
        from tests.hardware.test_driver import BLOCK_BYTES, Context, Error, StandIn, gpu
        pi = StandIn(root=True, cma=0)
        context = Context(pi)
        large = context.allocate(2 * BLOCK_BYTES)
        held = pi.leftovers()[1:]
        if os.fork():
            os.wait()
            print(context.store(6))
        else:
            assert "/dev/vcio" not in pi.descriptors.values()
            pi.locked_by = "the parent"
            pytest.raises(Error, context.store, 1)
            pytest.raises(Error, Context, pi).match("another process")
            large.free()
            context.close()
            gpu.release_all()
            print(pi.leftovers()[1:] == held)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "6"], done.stderr


def test_exit_frees_what_was_left_open():
    script = """if True:
        import atexit
        atexit.register(lambda: print(pi.leftovers()))
        from tests.hardware.standin import StandIn
        from vc4rt_mailbox_hw import MailboxHardware
        pi = StandIn(root=True, cma=0)
        MailboxHardware(system=pi).open_machine().allocate(100)
        raise KeyboardInterrupt
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == repr(NOTHING), done.stderr


def test_sensors(pi):
    backend = MailboxHardware(system=pi)
    pi.throttled = 0x50005
    assert backend.vc4rt_temperature() == 47.236
    assert backend.vc4rt_query("THROTTLED_VC4RT") == 0x50005
    assert backend.vc4rt_query("CLOCK_FREQUENCY_VC4RT") == 250
    assert backend.vc4rt_describe_device(profiles.DEFAULT)["MAX_CLOCK_FREQUENCY"] == 300
    pi.faults[0x30006] = [failure(errno.ETIMEDOUT)]
    assert backend.vc4rt_temperature() is None
    pi.files["/sys/class/thermal/thermal_zone0/temp"] = b"51540\n"
    assert backend.vc4rt_temperature() == 51.54
    assert pi.leftovers() == NOTHING


def test_the_real_system_calls_on_a_file_of_our_own(tmp_path):
    path = tmp_path / "node"
    path.write_bytes(bytes(1 << 17))
    first, second = (LINUX.open(str(path), os.O_RDWR) for _ in range(2))
    LINUX.lock(first)
    with pytest.raises(BlockingIOError):
        LINUX.lock(second)
    with LINUX.map(first, 4096, 1 << 16) as mapping:
        mapping[0:2] = b"hi"
    assert LINUX.read(str(path))[1 << 16 :].startswith(b"hi")
    waiting = bytearray(4)
    LINUX.ioctl(first, pytest.importorskip("termios").FIONREAD, waiting)
    assert struct.unpack("i", waiting) == (1 << 17,)
    LINUX.close(first)
    LINUX.lock(second)
    LINUX.close(second)
