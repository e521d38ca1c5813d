"""The driver's images, which last for one launch.

vc4rt keeps pixels in plain memory, and a driver keeps them in a layout of its own. So the device
copies each image in before the kernel, and copies back those that the kernel may have written.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from vc4rt.images import FORMATS, ChannelOrder, ChannelType, ImageFormat, ImageLayout, ImageType
from vc4rt.plugins.contracts import ImageSpan
from vc4rt_host_opencl.driver import cl, is_pocl, translated

_ORIGIN = (0, 0, 0)
_MISREAD_BY_POCL = {(order, ChannelType.HALF_FLOAT) for order in (ChannelOrder.R, ChannelOrder.A)}


def formats(context: Any, type: ImageType) -> list[ImageFormat]:
    with translated("listing the image formats"):
        offered = cl.get_supported_image_formats(context, cl.mem_flags.READ_WRITE, int(type))
    numbers = {(format.channel_order, format.channel_data_type) for format in offered}
    if is_pocl(context.devices[0]):
        numbers -= _MISREAD_BY_POCL
    return [format for format in FORMATS if tuple(format) in numbers]


class StagedImage:
    """``buffer`` starts with the image's pixels."""

    def __init__(self, context: Any, image: ImageSpan, buffer: Any) -> None:
        layout = image.layout
        self.written = False
        self._buffer = buffer
        self._is_view = layout.type is ImageType.IMAGE1D_BUFFER
        self.handle = self._copied = _create(context, layout, buffer if self._is_view else None)
        self._layers = range(0)
        if layout.type is ImageType.IMAGE1D_ARRAY:
            # NVIDIA's driver copies only the first layer from a buffer, but any from a 2D image.
            self._layers = range(layout.depth)
            layout = replace(layout, type=ImageType.IMAGE2D, height=layout.depth, depth=1)
            self._copied = _create(context, layout, None)
        self._region = layout.width, layout.height, layout.depth

    # PyOpenCL's public enqueue_copy takes none of the 1D types.

    def copy_in(self, queue: Any) -> None:
        """Also for an image that is only written, since the kernel may leave pixels as they are."""
        if not self._is_view:
            cl._enqueue_copy_buffer_to_image(
                queue, self._buffer, self._copied, 0, _ORIGIN, self._region
            )
            self._copy_layers(queue, self._copied, self.handle)

    def copy_out(self, queue: Any) -> list[Any]:
        """Return the events of what this has enqueued."""
        if self._is_view or not self.written:
            return []
        return [
            *self._copy_layers(queue, self.handle, self._copied),
            cl._enqueue_copy_image_to_buffer(
                queue, self._copied, self._buffer, _ORIGIN, self._region, 0
            ),
        ]

    def _copy_layers(self, queue: Any, source: Any, target: Any) -> list[Any]:
        row = self._region[0], 1, 1
        return [
            cl._enqueue_copy_image(queue, source, target, (0, layer, 0), (0, layer, 0), row)
            for layer in self._layers
        ]


def _create(context: Any, layout: ImageLayout, buffer: Any) -> Any:
    descriptor = cl.ImageDescriptor()
    descriptor.image_type = int(layout.type)
    descriptor.shape = (layout.width, layout.height, layout.depth)
    descriptor.array_size = layout.depth if layout.type.is_array else 0
    descriptor.pitches = (0, 0)
    descriptor.num_mip_levels = descriptor.num_samples = 0
    descriptor.buffer = buffer
    format = cl.ImageFormat(*map(int, layout.format))
    return cl.Image(context, cl.mem_flags.READ_WRITE, format, desc=descriptor)
