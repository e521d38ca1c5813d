import pytest

POCL = "Portable Computing Language"


@pytest.fixture
def pocl(require):
    from vc4rt_host_opencl import HostOpenCL, driver  # the ARM Pythons have no PyOpenCL

    present = any(POCL in driver.label(device) for device in driver.all_devices())
    require(present=present, what="pocl-opencl-icd")
    return HostOpenCL(POCL)
