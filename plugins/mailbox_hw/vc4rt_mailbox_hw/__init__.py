"""The VideoCore IV of a Raspberry Pi, through the firmware's mailbox. Not yet run on a real Pi."""

from vc4rt_mailbox_hw.backend import MailboxHardware

__all__ = ["MailboxHardware"]
