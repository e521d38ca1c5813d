// Touches most of the language. Each work-item writes a row of 32 words, and the groups one more.
typedef struct { int a; float4 b; char c[3]; } record;
typedef struct __attribute__((packed)) { char tag; int value; } packed;

constant int table[4] = {3, 1, 4, 1};
constant record fixed = {7, (float4)(2.0f, 4.0f, 8.0f, 16.0f), {1, 2, 3}};
constant packed tight[2] = {{1, 100}, {2, 200}};
constant int *constant rows[2] = {table, table + 2};

float second(record r, float *seen) { *seen = r.a; return r.b.y; }

kernel void mark(global uint *out) { out[get_global_id(0) * 32] = get_work_dim() + get_num_groups(0); }

kernel __attribute__((reqd_work_group_size(8, 1, 1))) __attribute__((vec_type_hint(float4)))
void tour(global uint *out, global const float4 *restrict in, local int *shared, uint seed)
{
    local float4 tile[8];
    local uint ids[8];
    int id = get_global_id(0), at = get_local_id(0), n = (int)(seed * (id + 1)) >> 20;
    float4 v = in[id];
    float seen, whole;
    int exponent;
    record copy = fixed;
    copy.a += id;
    mark(out);
    global uint *o = out + id * 32 + 1;

    event_t loaded = async_work_group_copy(tile, in, 8, 0);
    wait_group_events(1, &loaded);
    shared[at] = 0;
    ids[at] = id;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(shared);
    atomic_min(shared + 1, n);
    atomic_max((local uint *)shared + 2, (uint)n);
    atomic_cmpxchg(shared + 3, 0, 5);
    barrier(CLK_LOCAL_MEM_FENCE);

    loaded = async_work_group_copy(out + 16 * 32 + get_group_id(0) * 8, ids, 8, 0);
    wait_group_events(1, &loaded);

    *o++ = shared[at & 3];
    *o++ = as_uint(tile[7 - at].z) ^ as_uint(vload3(at, (global const float *)in).y);
    *o++ = second(copy, &seen);
    *o++ = seen + table[id & 3] + rows[id & 1][1] + tight[id & 1].value;
    *o++ = n / 7 + n % 5 + (uint)n / 9 + (n >> at) + ((uint)n >> at) + (n << at);
    *o++ = ((long)n * seed) >> 17;
    *o++ = as_uint(convert_uchar4_sat_rte(v * 256.0f));
    *o++ = convert_int_rtn(v.x * 8.0f) + convert_uchar_sat(n) + convert_char_sat((uint)n);
    *o++ = abs(n) + clz(n) + popcount(n) + rotate(n, at) + mad24(at, id, n) + hadd(n, -id);
    *o++ = min(n, 3) + max((uint)n, 3u) + clamp(n, -9, 9) + mul_hi(seed, (uint)n);
    *o++ = upsample((short)n, (ushort)id) + add_sat((char)n, (char)100);
    *o++ = as_uint(sqrt(fabs(v.y)));
    *o++ = as_uint(fract(v.z, &whole));
    *o++ = as_uint(frexp(v.w, &exponent));
    *o++ = exponent + (int)whole;
    *o++ = as_uint(ldexp(v, 3).w);
    *o++ = as_uint(dot(floor(v * 8.0f), fixed.b));
    *o++ = as_uint(select(v, v.wzyx, v < 0.0f).y);
    *o++ = as_uint(shuffle(v, (uint4)(n)).x);
    *o++ = as_uint(clamp(v, -0.5f, 0.5f).z);
    *o++ = any(v > 0.5f) + 2 * all(v > -0.5f) + 4 * isnan(v.x) + 8 * signbit(v.y);
    vstore_half2_rtz(v.xy, 0, (global half *)o++);

    int digits[6];
    for (int i = 0; i < 6; i++) digits[i] = n ^ i * i;
    *o++ = digits[(uint)n % 6];
    for (int i = 0; i < id; i++) {
        switch (n % 8) {
        case 0: case 3: n += 5; continue;
        case 1: n = n * 3 + 1; break;
        case 6: goto done;
        default: n >>= 1;
        }
        n ^= i;
    }
done:
    *o = n;
    if (id == 3) printf("%d %.2f %s %v2d\n", id, 0.25f * id, "text", (int2)(id, 2));
}
