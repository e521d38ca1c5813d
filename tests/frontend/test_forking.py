import subprocess
import sys

SCRIPT = """
import os
from vc4rt.compiler.forking import forked_map

os.sched_getaffinity, parent = lambda _: range(3), os.getpid()
results = forked_map(lambda n: (n * n, os.getpid()), range(7))
assert [square for square, _ in results] == [n * n for n in range(7)]
assert len({process for _, process in results}) == 3
assert forked_map(lambda n: n if os.getpid() == parent else os._exit(1), "abc") == [*"abc"]
assert forked_map(len, []) == []
try:
    forked_map(int, ["1", "first", "3", "second"])
except ValueError as error:
    print(error)
"""


def test_results_and_errors_are_those_of_map():
    assert b"'first'" in subprocess.check_output([sys.executable, "-c", SCRIPT])
