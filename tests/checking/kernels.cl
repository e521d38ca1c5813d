// Each kernel runs as four groups of 8. A comment before it gives the words that its report must
// have, with "|" between them. A kernel with no such comment is sound.

#define KERNEL(name) kernel void name(global int *a, global int *b, local int *l)
#define G get_global_id(0)
#define L get_local_id(0)
#define LOCAL barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL barrier(CLK_GLOBAL_MEM_FENCE)

typedef struct { char tag; int value; short tail; } Padded;
typedef struct __attribute__((aligned(16))) { int x; } Aligned;
typedef union { char small; int large[2]; } Either;
typedef struct { int first[2], second[2]; } Pair;
constant int TABLE[4] = {1, 2, 3, 4};
constant int OTHER[64] = {5};

static int peek(local int *p, int i) { return p[i]; }
static int next(local int *p, int i) { return peek(p, i + 1); }

// Races

KERNEL(reversed) { l[L] = a[G]; LOCAL; b[G] = l[7 - L]; }
//: data race in local memory|work-item 7 (local id 7, group 0) writes l[7]|Put barrier(CLK_LOCAL
KERNEL(missing_barrier) { l[L] = a[G]; b[G] = L ? 0 : l[7]; }
//: data race in local memory|reads l[0]
KERNEL(race_that_this_order_wins) { l[L] = a[G]; b[G] = l[0]; }
//: lacks CLK_LOCAL_MEM_FENCE
KERNEL(wrong_flag) { l[L] = a[G]; GLOBAL; b[G] = l[7 - L]; }
//: data race in global memory|lacks CLK_GLOBAL_MEM_FENCE
KERNEL(read_by_all_then_written) { int x = a[G - L]; LOCAL; if (!L) a[G] = x + 1; }
//: atomically updates|lacks CLK_GLOBAL_MEM_FENCE
KERNEL(atomics_then_a_read) { atomic_inc(a + G - L); LOCAL; if (!L) b[G] = a[G]; }
KERNEL(fenced) { a[G] = L; GLOBAL; b[G] = a[G ^ 1]; }
//: group 0|group 3|No barrier orders work-groups
KERNEL(between_groups) { if (G == 1) a[0] = 7; GLOBAL; GLOBAL; if (G == 30) b[0] = a[0]; }
//: work-item 9 (local id 1, group 1) reads a[5]
KERNEL(groups_of_unlike_lengths) {
    for (int i = 0; i < get_group_id(0) % 2 * 3; i++) LOCAL;
    if (G == 9) b[G] = a[5];
    if (G == 31) a[5] = 0;
}
KERNEL(same_value) { a[0] = 3; l[0] = 4; }
//: writes a[0]|Other work-items do so too
KERNEL(different_values) { a[0] = G; }
KERNEL(neighbouring_bytes) { ((global char *)a)[G] = G; ((local char *)l)[L] = L; }
//: data race|byte 1 of a[0]
KERNEL(byte_of_a_word) { if (!G) a[0] = -1; if (G == 1) b[0] = ((global char *)a)[1]; }
KERNEL(components) {
    global int2 *p = (global int2 *)a + G / 2;
    if (G & 1) p->x += 1; else b[G] = p->y;
}
KERNEL(counted) { if (!L) l[0] = 0; LOCAL; atomic_inc(l); LOCAL; atomic_add(a, l[0]); }
KERNEL(locked) {
    while (atomic_cmpxchg(b, 0, 1)) {}
    a[0] += 1;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(b, 0);
}
//: data race in global memory
KERNEL(used_after_the_unlock) {
    while (atomic_cmpxchg(b, 0, 1)) {}
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(b, 0);
    a[0] += 1;
}
KERNEL(last_group_sums) {
    a[G] = L;
    GLOBAL;
    if (!L) { mem_fence(CLK_GLOBAL_MEM_FENCE); l[0] = atomic_inc(b) == 3; }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (l[0]) b[1 + L] = a[L] + a[8 + L] + a[16 + L] + a[24 + L];
}
//: data race in local memory
KERNEL(waits_for_a_later_item) {
    if (!L) l[0] = 0;
    LOCAL;
    if (L == 7) l[0] = 1; else while (!*(volatile local int *)l) {}
}

// Addresses

//: out-of-bounds access|work-item 31 (local id 7, group 3) writes a[32]|has 32 elements of 4 bytes
KERNEL(one_past) { a[G + 1] = 0; }
//: reads a[-1]
KERNEL(one_before) { b[G] = a[(int)G - 1]; }
//: writes a[1073741824]
KERNEL(wraps_round) { a[G + (1 << 30)] = 0; }
//: out-of-bounds access|Argument 0 (a)
KERNEL(lands_in_the_other_buffer) { a[b - a + G] = 0; }
//: reads l[8]|return p[i];|called from kernels.cl:18|called from kernels.cl:
KERNEL(through_calls) { l[L] = 0; LOCAL; b[G] = next(l, L); }
//: writes tile[2][0]|tile, in local memory, has 2 x 4 elements
KERNEL(past_a_local_array) { local int tile[2][4], after[8]; (&tile[0][0])[L + 1] = after[L] = 0; }
//: uses index 4 of an array of 4 in tile
KERNEL(into_the_next_row) { local int tile[2][4]; if (L < 5) tile[0][L] = 0; }
//: uses index 2 of an array of 2 in p
KERNEL(into_the_next_member) { Pair p = {{1, 2}, {3, 4}}; b[G] = p.first[L % 3]; }
//: reads own[4]|own, in private memory
KERNEL(past_a_private_array) { int own[4] = {0}, after[64] = {0}; b[G] = own[L] + after[L]; }
//: reads TABLE[4]|in constant memory
KERNEL(past_a_table) { b[G] = TABLE[L] + OTHER[L]; }
//: index 4 of an array of 4
KERNEL(past_a_vector) { int4 v = 1; b[G] = v[L]; }
//: reads a[64]
KERNEL(through_memory_and_integers) {
    global int *pointers[2] = {a + 64, b};
    b[G] = *(global int *)((uintptr_t)pointers[a[G] < 0] & ~3u);
}
KERNEL(out_and_back) { global int *end = a + 1000; int x[2] = {1, 2}; b[G] = end[G - 1000] + (&x[2])[-1]; }
//: reads a[32]|vload4
KERNEL(in_a_builtin) { b[G] = vload4(0, a + G).w; }
//: null pointer
KERNEL(null) { global int *p = a[G] < 0 ? a : 0; b[G] = p[L]; }
//: misaligned access|byte 4 of a, which is not a multiple of 16
KERNEL(misaligned) { b[G] = ((global int4 *)(a + 1))->x; }
KERNEL(unaligned_by_the_rules) { b[G] = vload2(0, a + 1).y + vload4(0, (global uchar *)a + 1).x; }
//: out-of-bounds access
KERNEL(endless_after_the_fault) { int i = 0; while (a[i] != -1) i++; b[G] = i; }

// Unset values

//: uninitialised value|branches on a value from x, which nothing has set
KERNEL(unset_in_a_branch) { int x; if (L) x = 1; if (x) b[G] = 1; }
//: makes an address from a value from i
KERNEL(unset_in_an_address) { int i; b[G] = a[i * 4]; }
//: stores to global memory a value from l[7]
KERNEL(unset_local) { if (L < 7) l[L] = 1; LOCAL; b[G] = l[L] + 1; }
//: work-item 8 (local id 0, group 1)|l[0]
KERNEL(set_only_by_the_first_group) { if (G < 8) l[L] = 1; b[G] = l[L]; }
//: a value from sum
KERNEL(unset_on_the_second_round) { for (int i = 0; i < 2; i++) { int sum; if (!i) sum = 0; b[G] = sum; } }
//: a value from f
KERNEL(unset_through_a_builtin) { float f; b[G] = clamp(sin(f), 0.0f, 1.0f); }
//: a value from byte 4 of p
KERNEL(unset_member) { Padded p, q; p.tag = p.tail = 1; q = p; if (!G) *(global Padded *)b = q; }
KERNEL(unset_and_unused) { int x, y = x + 1; float4 v; v.xy = 2; l[L] = y; b[G] = sqrt(fmax(v, 1)).y; }
KERNEL(unset_and_masked) { int x; b[G] = (x & 0xFF00 | L) & 0xFF; }
KERNEL(padding) {
    Padded p; Aligned q; Either e; int3 v;
    p.tag = p.value = p.tail = q.x = e.small = v.x = v.y = v.z = 1;
    if (G) return;
    *(global Padded *)b = p, *(global Aligned *)(b + 4) = q, *(global Either *)(b + 8) = e;
    *(global int3 *)(b + 12) = v;
    for (int i = 0; i < sizeof p; i++) ((global char *)a)[i] = ((char *)&p)[i];
}

// Barriers and copies

//: divergent barrier|as 6 of its group's 8 do|work-item 30 (local id 6, group 3) ends without
KERNEL(early_return) { if (G >= 30) return; LOCAL; }
//: divergent barrier|waits elsewhere
KERNEL(two_barriers) { if (L & 1) { a[G] = 1; LOCAL; } else { LOCAL; b[G] = 1; } }
//: divergent barrier
KERNEL(unlike_trip_counts) { for (int i = 0; i < L; i++) LOCAL; }
KERNEL(uniform_branch) { if (get_group_id(0) & 1) LOCAL; }
KERNEL(copied) {
    event_t e = async_work_group_strided_copy(l, a + get_group_id(0), 8, 4, 0);
    wait_group_events(1, &e);
    e = async_work_group_copy(b + G - L, l, 8, 0);
    wait_group_events(1, &e);
}
//: divergent asynchronous copy|other arguments
KERNEL(unlike_copies) { event_t e = async_work_group_copy(l, a + L, 1, 0); wait_group_events(1, &e); }
//: not awaited
KERNEL(unawaited) { async_work_group_copy(l, a, 8, 0); }
//: data race in local memory|the asynchronous copy of group 0 writes l[0]
KERNEL(read_before_the_wait) {
    event_t e = async_work_group_copy(l, a, 8, 0);
    b[G] = l[L];
    LOCAL;
    wait_group_events(1, &e);
}
//: invalid event
KERNEL(no_such_event) { event_t e = 0; wait_group_events(1, &e); }
