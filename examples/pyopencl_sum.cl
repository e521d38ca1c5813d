// Each group, whose size is a power of two, sums its values and adds them to the total.
__kernel void sum(__global const int *values, __local int *partial, __global int *total)
{
    size_t me = get_local_id(0);
    partial[me] = values[get_global_id(0)];
    for (size_t step = get_local_size(0) / 2; step; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < step)
            partial[me] += partial[me + step];
    }
    if (me == 0)
        atomic_add(total, partial[0]);
}
