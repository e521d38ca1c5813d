"""printf from source to standard output."""

import numpy as np

import vc4rt


async def printed(body, items=1, group=None):
    """Return the output of a kernel, and the int that each of its work-items leaves in `out`."""
    async with vc4rt.open_context("qpu_sim") as ctx:
        source = f"kernel void test(global int *out) {{ int i = get_global_id(0); {body} }}"
        queue, out = ctx.create_queue(), await ctx.create_buffer(np.zeros(items, np.int32))
        event = await queue.run((await ctx.build(source)).kernel("test"), (out,), (items,), group)
        return event.output, await queue.read(out)


async def test_every_kind_of_argument_reaches_standard_output(capsys):
    cases = {
        '"plain, 100%% é"': "plain, 100% é",
        '"%d %hhd %hu %#x %c", i - 5, (char)-3, (ushort)65535, 255, 65': "-5 -3 65535 0xff A",
        '"%ld %lu %lx", LONG_MIN, ULONG_MAX - i, 1L << 40': f"{-(2**63)} {2**64 - 1} 10000000000",
        '"%f %.2e %g %a", 1.5f + i, -1234.5, 1e-5f, 0.75f': "1.500000 -1.23e+03 1e-05 0x1.8p-1",
        '"%f %f %f", INFINITY, sqrt(-1.0f - i), -0.0f': "inf nan -0.000000",
        '"%s|%5.2s|%s", "one", "three", i ? "yes" : "no"': "one|   th|no",
        '"%2.2v4hlf", (float4)(1, 2, 3, 4) + i': "1.00,2.00,3.00,4.00",
        '"%v3hlg %d", (float3)(0.5f, -1, i), 7': "0.5,-1,0 7",
        '"%v2hhd %v3hhu", (char2)(-1, 2), (uchar3)(255, 0, 9)': "-1,2 255,0,9",
        '"%#v4hhx", (uchar4)(0xfa, 0xfb, 0xfc, 0xfd)': "0xfa,0xfb,0xfc,0xfd",
        '"%v8hd", (short8)(-32768, 1, 2, 3, 4, 5, 6, i)': "-32768,1,2,3,4,5,6,0",
        '"%v16hlu %c", (uint16)(i - 1), 33': ",".join([str(2**32 - 1)] * 16) + " !",
        '"%v16ld", (long16)(i - (1L << 33))': ",".join([str(-(2**33))] * 16),
    }
    output, _ = await printed("".join(f'printf({case}); printf("\\n");' for case in cases))
    assert output.splitlines() == list(cases.values())
    assert capsys.readouterr().out == output


async def test_lines_stay_whole_and_in_each_work_items_order():
    body = """
        for (int k = 0; k < i % 3; k++) printf("%d %d\\n", i, k);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i % 2) out[i] = 1 + printf("%d 9\\n", i);"""
    output, status = await printed(body, items=400, group=(40,))
    lines = [tuple(map(int, line.split())) for line in output.splitlines()]
    expected = [(i, k) for i in range(400) for k in (*range(i % 3), *[9] * (i % 2))]
    assert sorted(lines, key=lambda line: line[0]) == expected
    assert status.tolist() == [0, 1] * 200


async def test_calls_that_find_the_buffer_full_return_minus_one():
    output, status = await printed('out[i] = printf("%v16hld\\n", (int16)i);', items=20_000)
    assert set(status.tolist()) == {0, -1}
    expected = [",".join([str(i)] * 16) for i in np.flatnonzero(status == 0)]
    assert sorted(output.splitlines()) == sorted(expected)
