// One 3 x 3 Gaussian filter, in floats and in integers, on images and on buffers.

constant sampler_t edge = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
constant int weights[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};

#define EACH_TAP for (int dy = -1; dy <= 1; dy++) for (int dx = -1; dx <= 1; dx++)
#define WEIGHT weights[dy + 1][dx + 1]
#define TAP in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)]

kernel void floats_image(read_only image2d_t in, write_only image2d_t out) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float4 sum = 0;
    EACH_TAP sum += WEIGHT / 16.0f * read_imagef(in, edge, at + (int2)(dx, dy));
    write_imagef(out, at, sum);
}

kernel void floats_buffer(const global uchar4 *in, global uchar4 *out, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    float4 sum = 0;
    EACH_TAP sum += WEIGHT / 16.0f * convert_float4(TAP);
    out[y * width + x] = convert_uchar4_sat(sum + 0.5f);
}

kernel void integers_image(read_only image2d_t in, write_only image2d_t out) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    uint4 sum = 8;
    EACH_TAP sum += WEIGHT * read_imageui(in, edge, at + (int2)(dx, dy));
    write_imageui(out, at, sum / 16);
}

kernel void integers_buffer(const global uchar4 *in, global uchar4 *out, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    uint4 sum = 8;
    EACH_TAP sum += WEIGHT * convert_uint4(TAP);
    out[y * width + x] = convert_uchar4(sum / 16);
}
