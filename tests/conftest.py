import os
import shutil

import pytest


@pytest.fixture(scope="session")
def require():
    """Return a check that skips for a missing system package, but fails in CI."""

    def check(program=None, *, present=None, what=None):
        if shutil.which(program) if present is None else present:
            return
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what or program} is missing")

    return check
