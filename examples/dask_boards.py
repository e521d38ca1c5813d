"""Share work among several boards with Dask: one context on each, and a program compiled once.

pip install 'dask[distributed]'
python examples/dask_boards.py                    # two local workers, each with a simulator
python examples/dask_boards.py tcp://head:8786    # a cluster with one `dask worker` on each board
"""

import sys

import numpy as np
from dask.distributed import Client, LocalCluster, WorkerPlugin, get_worker

import vc4rt.sync

SOURCE = """
__kernel void collatz(uint first, __global uint *steps)
{
    uint count = 0;
    for (uint n = first + get_global_id(0); n > 1; count++)
        n = n & 1 ? 3 * n + 1 : n / 2;
    steps[get_global_id(0)] = count;
}
"""
CHUNK, CHUNKS = 4096, 24  # every chain from below 159,487 fits 32 bits


class Gpu(WorkerPlugin):
    """Dask sets this up on each worker, also on those that join later."""

    name = "gpu"

    def __init__(self, binary):
        self.binary = binary

    def setup(self, worker):
        self.ctx = vc4rt.sync.open_context()
        self.kernel = self.ctx.load(self.binary).kernel("collatz")

    def teardown(self, worker):
        self.ctx.close()


def count_steps(first):
    gpu = get_worker().plugins["gpu"]
    with gpu.ctx.create_queue() as queue, gpu.ctx.create_buffer(4 * CHUNK, dtype="u4") as steps:
        queue.run(gpu.kernel, (first, steps), CHUNK)
        return queue.read(steps)


def main(cluster):
    # The simulator's binary is the hardware's, so the boards need no compiler.
    with vc4rt.sync.open_context(backend="qpu_sim") as ctx:
        binary = ctx.build(SOURCE).binary
    with Client(cluster) as client:
        client.register_plugin(Gpu(binary))
        chunks = client.map(count_steps, range(0, CHUNK * CHUNKS, CHUNK))
        steps = np.concatenate(client.gather(chunks))
        workers = len(client.nthreads())
    print(f"Below {len(steps)}, the longest Collatz chain starts at {steps.argmax()}")
    print(f"and has {steps.max()} steps. Workers: {workers}.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(sys.argv[1])
    else:
        with LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local:
            main(local)
