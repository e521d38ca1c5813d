"""Explores an unmodified program through the ICD, with a process for each run.

`runner` starts the program. There, `driver` takes the place of the ICD's usual start, and `host`
has the program's threads take turns with the commands. The `journal` carries the run back.
"""
