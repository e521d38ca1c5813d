"""What every VideoCore IV backend shares, above the few primitives of a `Machine`."""
