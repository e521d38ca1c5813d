"""Images and samplers, from the words of a command line."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vc4rt
from vc4rt.api.sampler import checked_mode
from vc4rt.core import checks, pixels
from vc4rt.images import AddressingMode, FilterMode, ImageType, SamplerMode

_SAMPLER_WORDS: dict[str, tuple[str, object]] = {
    **{mode.name.lower(): ("filter", mode) for mode in FilterMode},
    **{mode.name.lower(): ("addressing", mode) for mode in AddressingMode},
    "normalized": ("normalized", True),
    "unnormalized": ("normalized", False),
}


@dataclass(frozen=True)
class ImageRequest:
    """The arguments of `Context.create_image`."""

    data: NDArray[Any] | tuple[int, ...]
    type: ImageType
    format: str
    dtype: np.dtype[Any] | None = None

    async def create(self, context: vc4rt.Context) -> vc4rt.Image:
        if self.type is not ImageType.IMAGE1D_BUFFER:
            return await context.create_image(
                self.data, format=self.format, type=self.type, dtype=self.dtype
            )
        if isinstance(self.data, tuple):
            shape, dtype = self.data, self.dtype
            channels = shape[-1] if len(shape) > 1 else 1
            format = pixels.complete_format(*pixels.named_parts(self.format), dtype, channels)
            buffer = await context.create_buffer(shape[0] * format.pixel_size)
        else:
            shape, dtype = self.data.shape, self.data.dtype
            buffer = await context.create_buffer(self.data)
        return await context.create_image(shape, format=self.format, dtype=dtype, buffer=buffer)


def split_path(text: str) -> tuple[str, str]:
    """Split ``FILE.npy:ORDER:TYPE`` into the path and the words of a format."""
    found = re.fullmatch(r"(.*\.npy):([\w:]*)", text, re.IGNORECASE | re.DOTALL)
    return (found[1], found[2]) if found and not os.path.exists(text) else (text, "")


def image_request(
    data: NDArray[Any] | tuple[int, ...], type: ImageType, suffix: str
) -> ImageRequest:
    """``suffix`` has a channel order, a channel type or a dtype, with colons between."""
    words = suffix.split(":")
    dtypes = [word for word in words if re.fullmatch(r"(u?int|float)\d+", word)]
    if len(dtypes) > 1:
        raise ValueError("it names more than one dtype")
    format = " ".join(word for word in words if word not in dtypes)
    return ImageRequest(data, type, format, np.dtype(dtypes[0]) if dtypes else None)


def sampler_mode(text: str) -> SamplerMode:
    chosen: dict[str, object] = {}
    for word in text.lower().split(","):
        if word.strip() not in _SAMPLER_WORDS:
            raise ValueError(
                f"give words with commas between: a filter ({checks.names(FilterMode)}), an "
                f"addressing mode ({checks.names(AddressingMode)}), or normalized"
            )
        setting, value = _SAMPLER_WORDS[word.strip()]
        if chosen.setdefault(setting, value) != value:
            raise ValueError(f"it gives two values for {setting}")
    return checked_mode(
        chosen.get("normalized"),
        chosen.get("addressing", AddressingMode.CLAMP_TO_EDGE),
        chosen.get("filter", FilterMode.NEAREST),
    )
