"""From our IR to QPU instructions."""
