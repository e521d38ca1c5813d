"""The platform, its device and its extension functions."""

from __future__ import annotations

from functools import partial

from vc4rt import Device, Platform, queries
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import callbacks, pointers
from vc4rt.icd.calls.registry import answers
from vc4rt.icd.parameters import OutputList, Query
from vc4rt.icd.state import State
from vc4rt.icd.table import EXTENSIONS

# Loaders also ask for clGetPlatformInfo by name.
_BY_NAME = {"clGetPlatformInfo", *(entry.name for entry in EXTENSIONS)}


@answers("clGetPlatformIDs", "clIcdGetPlatformIDsKHR")
def get_platforms(state: State, output: OutputList) -> None:
    output.check()
    output.fill([state.handles.of(state.platform)])


@answers("clGetPlatformInfo")
def get_platform_info(state: State, platform: Platform, query: Query) -> None:
    query.answer(queries.PLATFORM, platform.get_info(query.name))


@answers("clGetDeviceIDs")
def get_devices(state: State, platform: Platform, device_type: int, output: OutputList) -> None:
    output.check()
    pointers.store(output.count_address, "I", [0])
    output.fill([state.handles.of(device) for device in find_devices(platform, device_type)])


def find_devices(platform: Platform, device_type: int) -> list[Device]:
    try:
        return platform.get_devices(device_type)
    except Error as error:
        if error.code == ErrorCode.INVALID_DEVICE_TYPE:
            raise
        raise Error(ErrorCode.DEVICE_NOT_FOUND, error.message) from error


@answers("clGetDeviceInfo")
def get_device_info(state: State, device: Device, query: Query) -> None:
    query.answer(queries.DEVICE, device.get_info(query.name))


@answers("clRetainDevice")
def retain_device(state: State, device: Device) -> None:
    device.retain()


@answers("clReleaseDevice")
def release_device(state: State, device: Device) -> None:
    device.release()


@answers("clUnloadCompiler", "clUnloadPlatformCompiler")
def unload_compiler(state: State, *platform: Platform) -> None:
    state.platform.unload_compiler()


@answers("clGetExtensionFunctionAddress")
def find_function(state: State, name_address: int) -> int:
    name = pointers.text(name_address, "funcname")
    return state.functions[name] if name in _BY_NAME else 0


@answers("clGetExtensionFunctionAddressForPlatform")
def find_function_of_platform(state: State, platform: Platform, name_address: int) -> int:
    return find_function(state, name_address)


@answers("clTrackLiveObjectsAltera")
def track_live_objects(state: State, platform: Platform) -> None:
    platform.track_live_objects()


@answers("clReportLiveObjectsAltera")
async def report_live_objects(state: State, platform: Platform, notify: int, data: int) -> None:
    report = partial(callbacks.function(callbacks.REPORT, notify), data)
    await state.callbacks.now(
        [
            partial(report, state.handles.of(live.handle), live.type.encode(), live.reference_count)
            for live in platform.live_objects()
        ]
    )
