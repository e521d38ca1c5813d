"""The commands of a queue that take images.

An origin and a region are (x, y, z) in pixels, without the coordinates that the image lacks. An
array's layer is its last coordinate. A region that is left out runs to the image's far corner.
"""

from __future__ import annotations

from collections.abc import Sequence

from trio.lowlevel import enable_ki_protection

from vc4rt.actors import transfers
from vc4rt.api.buffer import Buffer
from vc4rt.api.event import Event
from vc4rt.api.image import Image
from vc4rt.api.resource import checked
from vc4rt.api.submitter import Submitter, WaitList, command_of
from vc4rt.constants import CommandType
from vc4rt.core import checks, pixels
from vc4rt.core.checks import Array, HostData, MapMode
from vc4rt.core.image import ImageState, check_support
from vc4rt.errors import Error, ErrorCode


class ImageCommands(Submitter):
    def enqueue_read_image(
        self,
        image: Image,
        out: HostData | None = None,
        *,
        origin: Sequence[int] = (),
        region: Sequence[int] | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Fill ``out``, or else a new array, which is the event's ``array``."""
        state = self._image(image, reads=True)
        if out is None:
            box = state.box(origin, region)
            array = state.new_array(box)
        else:
            array, box = state.host_side(out, "out", origin, region, writable=True)
        steps = transfers.read_box(state.memory, box, array)
        event = self._transfer(CommandType.READ_IMAGE, steps, (state, box), None, wait_for, timeout)
        command_of(event).reads_into(array)
        return event

    def enqueue_write_image(
        self,
        image: Image,
        data: HostData,
        *,
        origin: Sequence[int] = (),
        region: Sequence[int] | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Write pixels of the image's dtype, whatever their strides. Nothing is converted."""
        state = self._image(image, writes=True)
        array, box = state.host_side(data, "data", origin, region)
        steps = transfers.write_box(state.memory, box, array)
        event = self._transfer(
            CommandType.WRITE_IMAGE, steps, None, (state, box), wait_for, timeout
        )
        command_of(event).writes_from(array)
        return event

    def enqueue_fill_image(
        self,
        image: Image,
        color: Sequence[float] | Array | float,
        *,
        origin: Sequence[int] = (),
        region: Sequence[int] | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Fill with (red, green, blue, alpha), which is converted as a kernel's write would be."""
        state = self._image(image)
        pixel = pixels.encode(color, state.layout.format)
        box = state.box(origin, region)
        steps = transfers.fill_box(state.memory, box, pixel)
        return self._transfer(CommandType.FILL_IMAGE, steps, None, (state, box), wait_for, timeout)

    def enqueue_copy_image(
        self,
        source: Image,
        target: Image,
        *,
        source_origin: Sequence[int] = (),
        target_origin: Sequence[int] = (),
        region: Sequence[int] | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Copy between images of one format and of any types."""
        read, written = self._image(source, "source"), self._image(target, "target")
        if source.format != target.format:
            message = f"the source's format is {source.format}, and the target's {target.format}"
            raise Error(ErrorCode.IMAGE_FORMAT_MISMATCH, message)
        here = read.box(source_origin, region, "source_origin")
        there = written.box(target_origin, read.region(here), "target_origin")
        return self._copy(CommandType.COPY_IMAGE, read, here, written, there, wait_for, timeout)

    def enqueue_copy_image_to_buffer(
        self,
        source: Image,
        target: Buffer,
        *,
        origin: Sequence[int] = (),
        region: Sequence[int] | None = None,
        offset: int = 0,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Copy a region's pixels to the buffer's bytes from ``offset``, with no gaps."""
        read, written = self._image(source, "source"), self._buffer(target, "target")
        here = read.box(origin, region)
        there = transfers.packed(here, written.range(offset, here.size).start)
        kind = CommandType.COPY_IMAGE_TO_BUFFER
        return self._copy(kind, read, here, written, there, wait_for, timeout)

    def enqueue_copy_buffer_to_image(
        self,
        source: Buffer,
        target: Image,
        *,
        offset: int = 0,
        origin: Sequence[int] = (),
        region: Sequence[int] | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Copy the buffer's bytes from ``offset``, with no gaps, to a region's pixels."""
        written, read = self._image(target, "target"), self._buffer(source, "source")
        there = written.box(origin, region)
        here = transfers.packed(there, read.range(offset, there.size).start)
        kind = CommandType.COPY_BUFFER_TO_IMAGE
        return self._copy(kind, read, here, written, there, wait_for, timeout)

    @enable_ki_protection
    def enqueue_map_image(
        self,
        image: Image,
        flags: MapMode = "rw",
        *,
        origin: Sequence[int] = (),
        region: Sequence[int] | None = None,
        wait_for: WaitList = None,
        timeout: float | None = None,
    ) -> Event:
        """Map a region as the event's ``array``, until `enqueue_unmap`."""
        state = self._image(image)
        mapped = state.plan_map(state.box(origin, region), checks.map_flags(flags))
        return self._map(CommandType.MAP_IMAGE, state, mapped, wait_for, timeout)

    def _image(
        self, value: Image, name: str = "image", *, reads: bool = False, writes: bool = False
    ) -> ImageState:
        self._state.check()
        check_support(self._state.session)
        image = checked(value, ImageState, name, self._state.session)
        image.check_host_access(reads=reads, writes=writes)
        return image


def check_no_range(offset: int, size: int | None = None) -> None:
    """The awaitable calls take an image only whole."""
    if offset or size is not None:
        raise Error(
            ErrorCode.INVALID_VALUE,
            "offset and size are for buffers; for a part of an image, give an origin and a region "
            "to enqueue_read_image, enqueue_write_image or enqueue_map_image",
        )
