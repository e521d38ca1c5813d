"""The QPU instruction set, its binary formats and its launch layout."""
