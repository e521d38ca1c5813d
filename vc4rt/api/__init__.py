"""The public objects, which `vc4rt` exports. They check arguments and call the core."""
