// What OpenCL C 3.0 requires beyond 1.2. Its atomic types and its enums arrive as plain ones.
// Every atomic and fence here is sequentially consistent across the device, whatever is asked.

//: T = integers
$T ctz($T x) { return __builtin_ctzg(($U)x, $B); }

// All groups have the same size.
uint get_enqueued_local_size(uint dimension) { return get_local_size(dimension); }

uint get_local_linear_id(void) {
    uint row = get_local_id(1) + get_local_size(1) * get_local_id(2);
    return get_local_id(0) + get_local_size(0) * row;
}

static uint from_offset(uint dimension) {
    return get_global_id(dimension) - get_global_offset(dimension);
}

uint get_global_linear_id(void) {
    uint row = from_offset(1) + get_global_size(1) * from_offset(2);
    return from_offset(0) + get_global_size(0) * row;
}

void work_group_barrier(uint flags) { barrier(flags); }
void work_group_barrier(uint flags, int scope) { barrier(flags); }
void atomic_work_item_fence(uint flags, int order, int scope) { mem_fence(flags); }

//: T = int uint float; A = global local; E = writable; K = strong weak
void atomic_init($A $T *p, $T value) { *p = value; }

$T atomic_load_explicit($A $T *p, int order, int scope) {
    return as_$T(atomic_or(($A int *)p, 0));
}

void atomic_store_explicit($A $T *p, $T value, int order, int scope) {
    atomic_xchg(($A int *)p, as_int(value));
}

$T atomic_exchange_explicit($A $T *p, $T value, int order, int scope) {
    return as_$T(atomic_xchg(($A int *)p, as_int(value)));
}

bool atomic_compare_exchange_$K_explicit(
    $A $T *p, $E $T *expected, $T value, int success, int failure, int scope) {
    int wanted = as_int(*expected), found = atomic_cmpxchg(($A int *)p, wanted, as_int(value));
    if (found != wanted) *expected = as_$T(found);
    return found == wanted;
}

bool atomic_flag_test_and_set_explicit($A int *p, int order, int scope) {
    return atomic_xchg(p, 1);
}

void atomic_flag_clear_explicit($A int *p, int order, int scope) { atomic_xchg(p, 0); }

// An atomic_uintptr_t takes a ptrdiff_t.
//: T = int uint; V = int uint; A = global local; F = add sub or xor and min max
$T atomic_fetch_$F_explicit($A $T *p, $V operand, int order, int scope) {
    return atomic_$F(p, ($T)operand);
}
