"""ffmpeg's OpenCL filters, unmodified, agree with their output on PoCL to one level."""

import numpy as np
import pytest

from vc4rt.icd.installation import SYSTEM_FOLDER

pytestmark = pytest.mark.long

# The planes of luma are large enough to be specialised, and those of chroma run general code.
SIZE, FRAMES = (128, 96), 2
FILTERS = {
    "avgblur": "[a]avgblur_opencl=3",
    "sobel": "[a]sobel_opencl",
    "convolution": "[a]convolution_opencl=0 -1 0 -1 5 -1 0 -1 0",
    "overlay": "[a]split[b][c];[b][c]overlay_opencl=20:30",
    "unsharp": "[a]unsharp_opencl",
}


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_agrees_with_pocl(name, run, require, vendors, tmp_path):
    pocl = next(SYSTEM_FOLDER.glob("pocl*.icd"), None)
    require("ffmpeg")
    require(present=bool(pocl), what="pocl-opencl-icd")

    def output(driver):
        run(
            *("ffmpeg", "-nostdin", "-y", "-init_hw_device", "opencl=c:0.0"),
            *("-filter_hw_device", "c", "-f", "lavfi"),
            *("-i", "testsrc2=s={}x{},noise=alls=20:all_seed=1".format(*SIZE)),
            "-filter_complex",
            f"format=yuv420p,hwupload[a];{FILTERS[name]},hwdownload,format=yuv420p",
            *("-frames:v", str(FRAMES), "-f", "rawvideo", tmp_path / "out"),
            OCL_ICD_VENDORS=str(driver),
        )
        return np.fromfile(tmp_path / "out", np.uint8).astype(int)

    ours, theirs = output(vendors), output(pocl)
    assert ours.size == FRAMES * np.prod(SIZE) * 3 // 2 and theirs.std() > 10
    assert abs(ours - theirs).max() <= 1
