// C = A * B for row-major A (m x k) and B (k x n), tuned for the QPU.
// Global size is (n / COLUMNS, m / ROWS), with any local size. 16 * COLUMNS divides n.
//
// Each work-item keeps a block of C in registers. Its columns are 16 apart, so the 16 lanes
// always load and store one whole line. The TMU's cache takes the place of local memory.
// It is direct-mapped, so pad A's rows if k is a multiple of 128.
#define ROWS 16
#define COLUMNS 2

__kernel void sgemm_tuned(int n, int k,
                          __global const float *restrict a,
                          __global const float *restrict b,
                          __global float *restrict c)
{
    int x = get_global_id(0);
    int column = x / 16 * 16 * COLUMNS + x % 16;
    int row = get_global_id(1) * ROWS;
    float sums[ROWS][COLUMNS] = {{0}};

    a += row * k;
    b += column;
    for (int i = 0; i < k; i++, a++, b += n) {
        float across[COLUMNS];
        for (int j = 0; j < COLUMNS; j++)
            across[j] = b[16 * j];
        for (int r = 0; r < ROWS; r++) {
            float down = a[r * k];
            for (int j = 0; j < COLUMNS; j++)
                sums[r][j] += down * across[j];
        }
    }
    for (int r = 0; r < ROWS; r++)
        for (int j = 0; j < COLUMNS; j++)
            c[(row + r) * n + column + 16 * j] = sums[r][j];
}
