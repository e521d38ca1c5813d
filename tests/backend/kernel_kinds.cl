// Kernels of the textbook's kinds, in other shapes and loop forms.

kernel void sgemm8_edges(int m, int n, int k, global const float *a, global const float *b, global float *c)
{
    local float ta[8][8], tb[8][8];
    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int t = 0; t < (k + 7) / 8; t++) {
        ta[y][x] = row < m && t * 8 + x < k ? a[row * k + t * 8 + x] : 0;
        tb[y][x] = column < n && t * 8 + y < k ? b[(t * 8 + y) * n + column] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < 8; i++)
            sum += ta[y][i] * tb[i][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < m && column < n)
        c[row * n + column] = sum;
}

kernel void sgemm_blocked(int n, int k, global const float *a, global const float *b, global float *c)
{
    local float ta[32][32], tb[32][32];
    int x = get_local_id(0), y = get_local_id(1);
    int column = get_group_id(0) * 32 + x, row = get_group_id(1) * 32 + y;
    float sum[4] = {0, 0, 0, 0};
    for (int t = 0; t < k; t += 32) {
        for (int w = 0; w < 4; w++) {
            ta[y + 8 * w][x] = a[(row + 8 * w) * k + t + x];
            tb[y + 8 * w][x] = b[(t + y + 8 * w) * n + column];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < 32; i++)
            for (int w = 0; w < 4; w++)
                sum[w] += ta[y + 8 * w][i] * tb[i][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int w = 0; w < 4; w++)
        c[(row + 8 * w) * n + column] = sum[w];
}

kernel void matvec(int n, global const float *a, global const float *x, global float *y, local float *part)
{
    int i = get_local_id(0), row = get_group_id(0);
    float sum = 0;
    for (int j = i; j < n; j += get_local_size(0))
        sum += a[row * n + j] * x[j];
    part[i] = sum;
    for (int s = get_local_size(0) >> 1; s; s >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < s)
            part[i] += part[i + s];
    }
    if (!i)
        y[row] = part[0];
}

kernel void max_interleaved(global const int *in, uint n, global int *out)
{
    local int best[128];
    uint i = get_local_id(0), at = get_global_id(0);
    best[i] = at < n ? in[at] : INT_MIN;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint s = 1; s < get_local_size(0); s *= 2) {
        uint index = 2 * s * i;
        if (index < get_local_size(0))
            best[index] = max(best[index], best[index + s]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i == 0)
        atomic_max(out, best[0]);
}

kernel void blelloch(global const int *in, global int *out, local int *t, int n)
{
    int i = get_local_id(0), base = get_group_id(0) * n, offset = 1;
    t[2 * i] = in[base + 2 * i];
    t[2 * i + 1] = in[base + 2 * i + 1];
    for (int d = n >> 1; d > 0; d >>= 1, offset *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < d)
            t[offset * (2 * i + 2) - 1] += t[offset * (2 * i + 1) - 1];
    }
    if (i == 0)
        t[n - 1] = 0;
    for (int d = 1; d < n; d *= 2) {
        offset >>= 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < d) {
            int a = offset * (2 * i + 1) - 1, b = offset * (2 * i + 2) - 1, left = t[a];
            t[a] = t[b];
            t[b] += left;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[base + 2 * i] = t[2 * i];
    out[base + 2 * i + 1] = t[2 * i + 1];
}

kernel void transpose32(global const float *in, global float *out, int width, int height)
{
    local float tile[32][33];
    int x = get_group_id(0) * 32 + get_local_id(0), y = get_group_id(1) * 32 + get_local_id(1);
    for (int j = 0; j < 32; j += 8)
        if (x < width && y + j < height)
            tile[get_local_id(1) + j][get_local_id(0)] = in[(y + j) * width + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    x = get_group_id(1) * 32 + get_local_id(0), y = get_group_id(0) * 32 + get_local_id(1);
    for (int j = 0; j < 32; j += 8)
        if (x < height && y + j < width)
            out[(y + j) * height + x] = tile[get_local_id(0)][get_local_id(1) + j];
}

kernel void jacobi(global const float *in, global float *out, int width, int height)
{
    local float t[10][34];
    int x = get_local_id(0) + 1, y = get_local_id(1) + 1, u = get_global_id(0), v = get_global_id(1);
    t[y][x] = in[v * width + u];
    if (x == 1) t[y][0] = u > 0 ? in[v * width + u - 1] : 0;
    if (x == 32) t[y][33] = u < width - 1 ? in[v * width + u + 1] : 0;
    if (y == 1) t[0][x] = v > 0 ? in[(v - 1) * width + u] : 0;
    if (y == 8) t[9][x] = v < height - 1 ? in[(v + 1) * width + u] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[v * width + u] = 0.25f * (t[y][x - 1] + t[y][x + 1] + t[y - 1][x] + t[y + 1][x]);
}

kernel void fir(global const float *in, constant float *taps, int count, global float *out, local float *t)
{
    int i = get_local_id(0), size = get_local_size(0);
    for (int j = i; j < size + count - 1; j += size)
        t[j] = in[get_group_id(0) * size + j];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int j = 0; j < count; j++)
        sum += taps[j] * t[i + j];
    out[get_global_id(0)] = sum;
}

kernel void histogram64(global const uint *data, int n, global uint *bins)
{
    local uint own[64];
    for (int i = get_local_id(0); i < 64; i += get_local_size(0))
        own[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int at = get_global_id(0); at < n; at += get_global_size(0))
        atomic_add(&own[data[at] >> 26], 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_local_id(0); i < 64; i += get_local_size(0))
        if (own[i])
            atomic_add(&bins[i], own[i]);
}

kernel void bitonic(global const int *in, global int *out)
{
    local int keys[128];
    uint i = get_local_id(0);
    keys[i] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 2; k <= 128; k <<= 1)
        for (uint j = k >> 1; j; j >>= 1) {
            uint other = i ^ j;
            if (other > i) {
                int a = keys[i], b = keys[other];
                if ((a > b) == !(i & k))
                    keys[i] = b, keys[other] = a;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    out[get_global_id(0)] = keys[i];
}

kernel void nbody_tiled(global const float4 *bodies, global float *potential, int n)
{
    local float4 tile[64];
    float4 me = bodies[get_global_id(0)];
    float sum = 0;
    for (int t = 0; t < n; t += 64) {
        tile[get_local_id(0)] = bodies[t + get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < 64; j++) {
            float4 d = tile[j] - me;
            sum += tile[j].w * native_rsqrt(d.x * d.x + d.y * d.y + d.z * d.z + 0.5f);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    potential[get_global_id(0)] = sum;
}

kernel void walsh512(global float *data)
{
    local float t[512];
    int i = get_local_id(0), base = get_group_id(0) * 512;
    t[i] = data[base + i], t[i + 256] = data[base + i + 256];
    for (int s = 256; s >= 1; s /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int at = i / s * 2 * s + i % s;
        float a = t[at], b = t[at + s];
        t[at] = a + b, t[at + s] = a - b;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    data[base + i] = t[i], data[base + i + 256] = t[i + 256];
}

kernel void pointer_jumping(global const int *parents, global int *roots)
{
    local int parent[256];
    int i = get_local_id(0);
    parent[i] = parents[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int round = 0; round < 8; round++) {
        int above = parent[parent[i]];
        barrier(CLK_LOCAL_MEM_FENCE);
        parent[i] = above;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    roots[get_global_id(0)] = parent[i];
}

kernel void table_walk(global const uint *in, global uint *out)
{
    local uint table[2048];
    uint i = get_local_id(0), v = in[get_global_id(0)];
    for (uint j = i; j < 2048; j += 128)
        table[j] = v + j * j;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 0; step < 6; step++)
        v += table[v % 2048];
    out[get_global_id(0)] = v;
}

kernel void rank_sort(global const int *in, global int *out)
{
    local int keys[96], sorted[96];
    int i = get_local_id(0), mine = keys[i] = in[get_global_id(0)] / 3, rank = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < 96; j++)
        rank += keys[j] < mine || (keys[j] == mine && j < i);
    sorted[rank] = mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = sorted[i];
}

kernel void relax(global const int *in, global int *out, int steps)
{
    local int t[2][130];
    int i = get_local_id(0) + 1;
    t[0][i] = in[get_global_id(0)];
    if (i == 1)
        t[0][0] = t[1][0] = t[0][129] = t[1][129] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int s = 0; s < steps; s++) {
        t[~s & 1][i] = (t[s & 1][i - 1] + 2 * t[s & 1][i] + t[s & 1][i + 1]) >> 2;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = t[steps & 1][i];
}

kernel void conv5x5(global const uchar *in, constant int *weights, global uchar *out, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    if (x >= width || y >= height)
        return;
    for (int v = -2; v <= 2; v++)
        for (int u = -2; u <= 2; u++)
            if (x + u >= 0 && x + u < width && y + v >= 0 && y + v < height)
                sum += in[(y + v) * width + x + u] * weights[(v + 2) * 5 + u + 2];
    out[y * width + x] = clamp(sum >> 6, 0, 255);
}

kernel void median5x5(global const uchar *in, global uchar *out, int width)
{
    uchar w[25];
    int x = get_global_id(0), y = get_global_id(1);
    for (int n = 0; n < 25; n++)
        w[n] = in[(y + n / 5) * (width + 4) + x + n % 5];
    for (int i = 0; i < 13; i++) {
        int least = i;
        for (int j = i + 1; j < 25; j++)
            if (w[j] < w[least])
                least = j;
        uchar t = w[i];
        w[i] = w[least];
        w[least] = t;
    }
    out[y * width + x] = w[12];
}

kernel void top_of_64(global const float *in, global float *out, int n)
{
    float v[64];
    int i = get_global_id(0);
    for (int j = 0; j < n; j++)
        v[j] = in[j * get_global_size(0) + i];
    for (int pass = 0; pass < 4; pass++)
        for (int j = 0; j + 1 < n - pass; j++)
            if (v[j] > v[j + 1]) {
                float t = v[j];
                v[j] = v[j + 1];
                v[j + 1] = t;
            }
    out[i] = v[n - 4];
}

kernel void grid_stride(global float *y, global const float *x, float a, long n)
{
    for (long i = get_global_id(0); i < n; i += get_global_size(0))
        y[i] += a * x[i];
}

kernel void threshold_count(global const uchar *in, int n, global int *count)
{
    int i = get_global_id(0);
    if (i < n && in[i] > 100)
        atomic_inc(count);
}
