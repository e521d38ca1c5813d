"""Stores, coherent loads and atomics at an address for each lane, which the QPU cannot do itself.

A DMA moves one rectangle and has no mask. So each routine looks for what the addresses have in
common at run time, and makes as few transfers as that allows. An idle lane's address is all ones.
"""
