"""A ray-traced picture for the demo to work on, and a way to save it."""

from __future__ import annotations

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]
Floats = NDArray[np.float32]

_EYE = np.array([0, 1.7, -5], np.float32)
_SUN = np.array([-0.48, 0.8, -0.36], np.float32)
# Each ball rests on the floor: x, z, radius, brightness, and how much it mirrors.
_BALLS = (
    (0.1, 1.2, 1.4, 0.25, 0.75),
    (-1.9, -0.2, 0.7, 1.0, 0.15),
    (1.7, -0.7, 0.55, 0.2, 0.35),
    (-0.5, -1.3, 0.3, 0.7, 0.3),
)
_CENTRES = np.array([(x, radius, z) for x, z, radius, *_ in _BALLS], np.float32)
_RADII, _BRIGHTNESS, _MIRRORING = np.array(_BALLS, np.float32).T[2:]
_FAR = np.float32(1000)


def render(width: int, height: int) -> Grey:
    """Draw shiny balls on a tiled floor."""
    y, x = np.indices((height, width), np.float32).reshape(2, -1) / height
    rays = np.stack([x - width / height / 2, 0.33 - y, np.full_like(x, 1.1)], axis=1)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    light = _trace(np.broadcast_to(_EYE, rays.shape), rays, bounces=2)
    grey: Grey = (255 * np.clip(light, 0, 1)).astype(np.uint8)
    return grey.reshape(height, width)


def _dot(a: Floats, b: Floats) -> Floats:
    product: Floats = np.einsum("...i,...i", a, b)
    return product


def _distances(origins: Floats, rays: Floats) -> Floats:
    """Return how far each ray goes to each ball."""
    distances = []
    for centre, radius in zip(_CENTRES, _RADII, strict=True):
        offset = centre - origins
        closest = _dot(offset, rays)
        inside = radius**2 + closest**2 - _dot(offset, offset)
        entry = closest - np.sqrt(np.abs(inside))
        distances.append(np.where((inside > 0) & (entry > 1e-3), entry, _FAR))
    return np.stack(distances)


def _trace(origins: Floats, rays: Floats, bounces: int) -> Floats:
    distances = _distances(origins, rays)
    to_ball = distances.min(axis=0)
    to_floor = np.minimum(origins[:, 1] / np.maximum(-rays[:, 1], 1e-6), _FAR)
    points = origins + rays * np.minimum(to_ball, to_floor)[:, None]
    sunlit = _distances(points, _SUN).min(axis=0) == _FAR

    tiles = (np.floor(points[:, 0] + points[:, 2]) + np.floor(points[:, 0] - points[:, 2])) % 2
    floor = (0.35 + 0.55 * tiles) * (0.5 + 0.5 * sunlit)
    sky = 0.9 - 0.6 * np.maximum(rays[:, 1], 0)
    light: Floats = sky + (floor - sky) * np.exp(-((to_floor / 14) ** 2))

    hit = to_ball < to_floor
    ball, points, rays = distances[:, hit].argmin(axis=0), points[hit], rays[hit]
    normals = (points - _CENTRES[ball]) / _RADII[ball, None]
    mirrored = rays - 2 * _dot(rays, normals)[:, None] * normals
    matte = _BRIGHTNESS[ball] * (0.25 + 0.75 * sunlit[hit] * np.maximum(normals @ _SUN, 0))
    seen = _trace(points, mirrored, bounces - 1) if bounces else matte
    glint = np.maximum(mirrored @ _SUN, 0) ** 80
    light[hit] = matte + _MIRRORING[ball] * (seen - matte) + glint
    return light


def png(picture: Grey) -> bytes:
    height, width = picture.shape
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0),  # 8 bits of grey
        b"IDAT" + zlib.compress(np.pad(picture, ((0, 0), (1, 0))).tobytes()),  # unfiltered rows
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
