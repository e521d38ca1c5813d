"""Specialises kernels in this process, with choices made at random in place of the search."""

import random
import zlib
from dataclasses import replace

from vc4rt import compiler
from vc4rt.compiler import backend
from vc4rt.compiler.backend.tiling.search import Search


def specialise_here(patch):
    """Return a list that gets each kernel that is specialised from now on, or None."""
    made = []

    def specialise(text, kernel, shape, profile, cancelled):
        made.append(backend.specialise(zlib.decompress(text).decode(), kernel, shape, profile))
        return made[-1]

    patch.setenv("VC4RT_SPECIALISE", "always")
    patch.setattr(compiler, "specialise", specialise)
    return made


def choose_at_random(patch, seed):
    """Every version must be right, and not only those that win."""
    rng = random.Random(seed)

    def wander(search):
        version = search._first()
        for _ in range(rng.randint(0, 3) if version else 0):
            options = list(search._neighbours(version))
            options += [replace(version.choices, in_ram=names) for names in search._ram_choices()]
            options += [*search._fallbacks(version.choices)] * 2
            private = version.choices.in_ram | version.chances.indexed
            options.append(replace(version.choices, in_ram=private))
            other = search._try(rng.choice(options), force=True)
            version = other if other and other.estimate.instructions < 3500 else version
        return version

    patch.setattr(Search, "best", wander)
    return specialise_here(patch)
