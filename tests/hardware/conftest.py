import pytest
from vc4rt_host_opencl import HostOpenCL, driver

POCL = "Portable Computing Language"


@pytest.fixture
def pocl(require):
    present = any(POCL in driver.label(device) for device in driver.all_devices())
    require(present=present, what="pocl-opencl-icd")
    return HostOpenCL(POCL)
