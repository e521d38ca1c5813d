import pytest

from tests.videocore.recording import SIZE, Rig, executable, pointer, value
from vc4rt import profiles
from vc4rt.errors import BuildError, DeviceLostError, Error, ErrorCode
from vc4rt.plugins.contracts import CodeLaunch, Counters, Span
from vc4rt.qpu.executable import Code, Uniform
from vc4rt.signature import AddressSpace
from vc4rt.videocore import pacing
from vc4rt.videocore.machine import Region


def test_arguments_become_whole_words():
    rig = Rig()
    program = rig.load(executable(value(1), pointer(), value(6), pointer()))
    whole = rig.span(512)
    part = Span(whole.memory, 128, 100)
    for first in (0xFF, 7):  # the second launch reuses the first one's table
        rig.run(program, (bytes([first]), part, bytes(range(1, 7)), None))
        words = [first, whole.memory.address + 128, 0x04030201, 0x0605, 0]
        assert rig.machine.streams[-1][0][:5] == words


def test_each_qpu_gets_local_memory_of_its_own():
    rig = Rig()
    program = rig.load(executable(pointer(AddressSpace.LOCAL), cooperative=True))
    for size in (64, 4000):
        rig.run(program, (size,), (48,), (16,))
        starts = [stream[0] for stream in rig.machine.streams[-1]]
        workspace = rig.machine.dispatches[-1].regions[-1]
        assert starts[0] + size <= starts[1] <= starts[2] - size
        assert starts[2] + size <= workspace.address + workspace.size


def test_a_buffer_that_is_only_read_is_not_writable():
    rig = Rig()
    source, target = rig.span(100), rig.span(200)
    rig.run(rig.load(executable(pointer(writes=False), pointer())), (source, target))
    assert rig.machine.dispatches[0].regions[:2] == (
        Region(source.memory.address, 100, False),
        Region(target.memory.address, 200, True),
    )


@pytest.mark.parametrize(
    ("writes", "offset", "aliased"), [(True, 128, True), (True, 256, False), (False, 0, False)]
)
def test_aliased_code_runs_when_a_written_buffer_overlaps(writes, offset, aliased):
    rig = Rig()
    other = Code(b"aliased!", (), 0)
    program = rig.load(
        executable(pointer(writes=False), pointer(writes=writes), aliased_code=other)
    )
    memory = rig.span(512).memory
    rig.run(program, (Span(memory, 0, 256), Span(memory, offset, 256)))
    (dispatch,) = rig.machine.dispatches
    assert (dispatch.code == other.instructions) == aliased
    assert rig.machine.words(dispatch.code_address, 1) == [
        int.from_bytes(dispatch.code[:4], "little")
    ]


def test_constant_data_is_relocated_and_read_only():
    rig = Rig()
    data = b"\x08\0\0\0" * 3
    rig.run(rig.load(executable(extra=[(Uniform.DATA, 0)], data=data, relocations=(4,))))
    address = rig.machine.streams[0][0][0]
    assert rig.machine.words(address, 3) == [8, address + 8, 8]
    assert Region(address, 12, False) in rig.machine.dispatches[0].regions


@pytest.mark.parametrize("preemptible", [True, False])
def test_every_unit_runs_once(preemptible):
    rig = Rig(preemptible)
    shares = [(Uniform.UNIT_FIRST, 0), (Uniform.UNIT_COUNT, 0), (Uniform.QPU_COUNT, 0)]
    job = rig.run(rig.load(executable(extra=shares)), (), (16 * 40_001,))
    units = [
        first + i * step
        for streams in rig.machine.streams
        for first, count, step, *_ in streams
        for i in range(count)
    ]
    assert sorted(units) == list(range(40_001))
    dispatches = len(rig.machine.dispatches)
    assert (dispatches == 1) == preemptible
    assert job.counters == Counters(10 * dispatches)


def test_more_units_than_a_uniform_can_count():
    rig = Rig()
    rig.run(rig.load(executable(extra=[(Uniform.UNIT_COUNT, 0)])), (), (1 << 31, 40))
    counts = [stream[0] for streams in rig.machine.streams for stream in streams]
    assert sum(counts) == 40 << 27


def test_pacing_grows_with_care_and_shrinks_at_once():
    assert pacing.next_rounds(1, 0.0, 1.0) == pacing.MOST_GROWTH
    assert pacing.next_rounds(1000, 1e-6, 1.0) == pacing.MOST_ROUNDS
    assert pacing.next_rounds(100, 10 * pacing.LONGEST_TARGET, 60.0) in (9, 10)
    assert pacing.next_rounds(1, 0.9, 0.0) == 1


def test_only_a_light_job_on_a_preemptible_machine_is_quick():
    for preemptible, frame, quick in [(True, 0, True), (False, 0, False), (True, 1 << 20, False)]:
        rig = Rig(preemptible)
        job = rig.job(rig.load(executable(frame=frame)))
        assert job.quick == quick
        assert job.advance(0.01)
        assert len(rig.machine.dispatches) == 1


@pytest.mark.parametrize("kind", [Error, DeviceLostError])
def test_a_fault_names_the_kernel(kind):
    rig = Rig()
    rig.machine.fault = kind(ErrorCode.OUT_OF_RESOURCES, "bad store")
    with pytest.raises(Error, match="kernel k: bad store") as caught:
        rig.run(rig.load(executable()))
    assert type(caught.value) is kind


def test_frames_that_do_not_fit_fail_the_launch_alone():
    rig = Rig()
    with pytest.raises(Error, match="kernel k: no room") as caught:
        rig.run(rig.load(executable(frame=2 * SIZE)))
    assert caught.value.code == ErrorCode.OUT_OF_RESOURCES
    rig.run(rig.load(executable()))


def test_launches_and_programs_give_their_memory_back():
    rig = Rig()
    rig.run(rig.load(executable()))
    idle = rig.machine.allocator.free_bytes
    for frame in (0, 1 << 20):
        program = rig.load(executable(frame=frame, data=b"constant"))
        rig.run(program)
        program.free()
    assert rig.machine.allocator.free_bytes == idle


def test_interleaved_jobs_keep_their_own_arguments():
    rig = Rig(preemptible=False)
    program = rig.load(executable(value(4)))
    jobs = [rig.job(program, (bytes([n, 0, 0, 0]),), (1 << 20,)) for n in (1, 2)]
    for job in jobs * 2:
        job.advance(0)
    assert [streams[0][0] for streams in rig.machine.streams] == [1, 2, 1, 2]


def test_raw_code_gets_its_uniforms_and_only_its_spans():
    rig = Rig()
    span = rig.span(64)
    job = rig.vc4rt_launch_code(rig.device, CodeLaunch(b"codecode", ((1, 2), (), (3,)), (span,)))
    assert job.advance(1)
    assert [stream[:2] for stream in rig.machine.streams[0]] == [[1, 2], [0, 0], [3, 0]]
    writable = [region for region in rig.machine.dispatches[0].regions if region.writable]
    assert writable == [Region(span.memory.address, 64, True)]


@pytest.mark.parametrize(
    ("program", "need"),
    [
        (executable(uses_printf=True), "printf"),
        (executable(pointer(base="ulong4*")), "64-bit integers"),
        (executable(required=(4, 4, 1)), "work-groups of 16"),
    ],
)
def test_the_vc4cl_profile_holds_for_ready_binaries(program, need):
    Rig().load(program)
    with pytest.raises(BuildError, match=f"kernel k needs {need}") as caught:
        Rig(profile=profiles.VC4CL).load(program)
    assert need in caught.value.log


def test_the_profile_caps_a_kernels_work_group():
    assert Rig(profile=profiles.VC4CL).load(executable()).kernels["k"].max_work_group_size == 12
