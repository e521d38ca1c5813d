"""The state behind the public objects: lifetimes, memory, maps, builds and commands in flight.

Each public object of `vc4rt.api` is a handle to one state object here, which alone changes that
state. The core sends the actors their messages, and knows a handle only as an opaque value.
"""
