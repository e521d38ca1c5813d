// A 3x3 convolution of interleaved 8-bit channels, one work-item to a sample. Edges repeat.
// `weights` holds the nine in rows, and their weighted sum is divided by 2^shift.
__kernel void convolve(__global const uchar *restrict source, __global uchar *restrict target,
                       int row, int height, int channels, int16 weights, int shift)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= row)
        return;

    int left = x >= channels ? x - channels : x;
    int right = x + channels < row ? x + channels : x;
    __global const uchar *above = source + max(y - 1, 0) * row;
    __global const uchar *level = source + y * row;
    __global const uchar *below = source + min(y + 1, height - 1) * row;

    int sum = weights.s0 * above[left] + weights.s1 * above[x] + weights.s2 * above[right]
            + weights.s3 * level[left] + weights.s4 * level[x] + weights.s5 * level[right]
            + weights.s6 * below[left] + weights.s7 * below[x] + weights.s8 * below[right];
    target[y * row + x] = clamp(sum >> shift, 0, 255);
}
