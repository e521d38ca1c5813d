"""Another name for `vc4rt.signature`, which plugins written for version 0.1 import."""

from vc4rt.signature import AddressSpace, BinaryType, Parameter, Signature

__all__ = ["AddressSpace", "BinaryType", "Parameter", "Signature"]
