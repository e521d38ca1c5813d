"""The wire protocol, and the server behind ``vc4rt serve``. The backend ``remote`` is its client.

The protocol carries the plugin hooks. docs/internals/protocol.md describes it.
"""
