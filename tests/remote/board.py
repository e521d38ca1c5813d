"""The ``vc4rt`` command on a Pi Zero: the firmware's stand-in, and no compiler."""

import os
import sys
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    sys.modules.update(llvmlite=None, ziglang=None)
    sys.path[0] = str(Path(__file__).parents[2])
    import vc4rt_mailbox_hw

    from tests.hardware.standin import ZERO_W, StandIn
    from vc4rt.cli import main
    from vc4rt.remote import sockets

    os.environ["VC4RT_BACKEND"] = "mailbox_hw"
    sockets.SERVICE_SOCKET = Path(os.environ.get("SERVICE_SOCKET", os.devnull + "/absent"))
    pi = StandIn(ZERO_W, pointer_bytes=4)
    vc4rt_mailbox_hw.MailboxHardware = partial(vc4rt_mailbox_hw.MailboxHardware, system=pi)
    status = main()
    assert pi.leftovers() == ([], 0, False), pi.leftovers()
    sys.exit(status)
