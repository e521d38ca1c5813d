// Sobel's edge detector, drawn as dark lines on white. The border repeats outwards.
__kernel void edges(__global const uchar *picture, __global uchar *drawing, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    int left = max(x - 1, 0), right = min(x + 1, width - 1);
    __global const uchar *above = picture + max(y - 1, 0) * width;
    __global const uchar *row = picture + y * width;
    __global const uchar *below = picture + min(y + 1, height - 1) * width;

    int across = above[right] + 2 * row[right] + below[right] - above[left] - 2 * row[left] - below[left];
    int down = below[left] + 2 * below[x] + below[right] - above[left] - 2 * above[x] - above[right];
    drawing[y * width + x] = 255 - min(abs(across) + abs(down), 255u);
}
