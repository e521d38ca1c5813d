// What the native code needs of the host: its C library, its clock and its mode for floats.

// The C library of the host process supplies these. No header of it need be installed.
typedef struct {
    long seconds, nanoseconds;
} Time;
void *calloc(__SIZE_TYPE__ count, __SIZE_TYPE__ size);
void free(void *memory);
int clock_gettime(int clock, Time *time);
int pthread_create(void **thread, const void *attributes, void *(*start)(void *), void *argument);
int pthread_join(void *thread, void **result);

// Makes the host's floats round toward zero, flush denormals and never trap.
#if defined(__x86_64__)
typedef u32 FloatMode;
static FloatMode swap_float_mode(FloatMode mode) {
    FloatMode old;
    __asm__ volatile("stmxcsr %0; ldmxcsr %1" : "=m"(old) : "m"(mode) : "memory");
    return old;
}
static const FloatMode QPU_FLOATS = 0xFFC0;
#elif defined(__aarch64__)
typedef struct {
    u64 control, status;
} FloatMode;
static FloatMode swap_float_mode(FloatMode mode) {
    FloatMode old;
    __asm__ volatile("mrs %0, fpcr; mrs %1, fpsr; msr fpcr, %2; msr fpsr, %3"
                     : "=&r"(old.control), "=&r"(old.status)
                     : "r"(mode.control), "r"(mode.status)
                     : "memory");
    return old;
}
static const FloatMode QPU_FLOATS = {7 << 22, 0};
#endif

static i64 now(void) {
    Time time;
    clock_gettime(MONOTONIC_CLOCK, &time);
    return time.seconds * 1000000000 + time.nanoseconds;
}
