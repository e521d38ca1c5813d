"""Finds faults between commands, for check mode and for the explorer."""
