// Vector loads and stores, shuffles, and copies by a whole work-group.

// One access, aligned only as an element is, shows the back end that the elements are adjacent.
#define UNALIGNED(vector, element) \
    typedef vector __attribute__((aligned(sizeof(element)))) Unaligned

//: T = numbers; N = 2 4 8 16; A = readable; W = writable
$T$N vload$N(uint offset, const $A $T *p) {
    UNALIGNED($T$N, $T);
    return ((const $A Unaligned *)p)[offset];
}

void vstore$N($T$N data, uint offset, $W $T *p) {
    UNALIGNED($T$N, $T);
    (($W Unaligned *)p)[offset] = data;
}

$T3 vload3(uint offset, const $A $T *p) {
    $T3 data = 0;
    p += 3 * offset;
    if (sizeof($T) >= 4) return ($T3)(p[0], p[1], p[2]);
    __builtin_memcpy(&data, p, 3 * sizeof($T));  // clang would load a vector of three as four
    return data;
}

void vstore3($T3 data, uint offset, $W $T *p) { EACH3(p[3 * offset + i] = data[i]) }

//: N = vectors; A = readable; W = writable; R = default roundings
float$N vload_half$N(uint offset, const $A half *p) {
    ushort$N bits = vload$N(offset, (const $A ushort *)p);
    float$N data = 0;
    EACH$N(data[i] = from_half(bits[i]))
    return data;
}

void vstore_half$N$R(float$N data, uint offset, $W half *p) {
    ushort$N bits = 0;
    EACH$N(bits[i] = to_half$R(data[i]))
    vstore$N(bits, offset, ($W ushort *)p);
}

float vload_half(uint offset, const $A half *p) {
    return from_half(((const $A ushort *)p)[offset]);
}

void vstore_half$R(float data, uint offset, $W half *p) {
    (($W ushort *)p)[offset] = to_half$R(data);
}

// The aligned forms differ only in that three elements take the room of four.
//: N = scalar vectors; A = readable; W = writable; R = default roundings
float$N vloada_half$N(uint offset, const $A half *p) {
    return vload_half$N(0, p + offset * vec_step(float$N));
}

void vstorea_half$N$R(float$N data, uint offset, $W half *p) {
    vstore_half$N$R(data, 0, p + offset * vec_step(float$N));
}

//: T = numbers; M = 2 4 8 16; N = 2 4 8 16
$T$N shuffle($T$M x, $U$N mask) {
    $T$N result = 0;
    EACH$N(result[i] = x[(uint)mask[i] % $M])
    return result;
}

$T$N shuffle2($T$M x, $T$M y, $U$N mask) {
    $T$N result = 0;
    EACH$N(result[i] = mask[i] & $M ? y[(uint)mask[i] % $M] : x[(uint)mask[i] % $M])
    return result;
}

// A copy is shared among the work-items and done at once, so waiting for it is a barrier.
#define GROUP_COPY(to, to_stride, from, from_stride) \
    uint group_size = get_local_size(0) * get_local_size(1) * get_local_size(2); \
    for (uint i = get_local_linear_id(); i < count; i += group_size) \
        (to)[i * to_stride] = (from)[i * from_stride]; \
    return event

// Three elements are copied as four.
//: T = numbers; N = scalar vectors
event_t async_work_group_copy(local $T$N *to, const global $T$N *from, uint count, event_t event) {
    GROUP_COPY((local $T$P *)to, 1, (const global $T$P *)from, 1);
}

event_t async_work_group_copy(global $T$N *to, const local $T$N *from, uint count, event_t event) {
    GROUP_COPY((global $T$P *)to, 1, (const local $T$P *)from, 1);
}

event_t async_work_group_strided_copy(
    local $T$N *to, const global $T$N *from, uint count, uint stride, event_t event) {
    GROUP_COPY((local $T$P *)to, 1, (const global $T$P *)from, stride);
}

event_t async_work_group_strided_copy(
    global $T$N *to, const local $T$N *from, uint count, uint stride, event_t event) {
    GROUP_COPY((global $T$P *)to, stride, (const local $T$P *)from, 1);
}

void prefetch(const global $T$N *p, uint count) {}

// Some producers of SPIR pass the list in the generic address space.
//: A = private __attribute__((address_space(4)))
void wait_group_events(int count, $A event_t *events) {
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}
