// Runs one dispatch with no C library, so that a test can build the engine for any host.
// It reads the sizes of a request and of some code, then those two and the RAM. It writes the RAM.

#include "scheduler.c"

static long system_call(long number, long a, long b, long c) {
#ifdef __x86_64__
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
#endif
}

#ifdef __x86_64__
enum { READ = 0, WRITE = 1, EXIT = 60 };
#else
enum { READ = 63, WRITE = 64, EXIT = 93 };
#endif

void *calloc(__SIZE_TYPE__ count, __SIZE_TYPE__ size) {
    static _Alignas(64) u8 heap[64 << 20];
    static u64 used;
    u8 *memory = heap + used;
    used += __builtin_align_up(count * size, 64);
    return memory;
}

// The decoder moves steps only downwards.
void *memmove(void *to, const void *from, __SIZE_TYPE__ size) {
    for (u64 i = 0; i < size; i++) ((volatile u8 *)to)[i] = ((const u8 *)from)[i];
    return to;
}

void *memcpy(void *to, const void *from, __SIZE_TYPE__ size) { return memmove(to, from, size); }
void free(void *) {}
int clock_gettime(int, Time *time) { return *time = (Time){}, 0; }
int pthread_create(void **, const void *, void *(*)(void *), void *) { return 1; }
int pthread_join(void *, void **) { return 1; }

static void *move_all(long call, u8 *bytes, u64 size) {
    for (long moved, done = 0; done < size; done += moved)
        if ((moved = system_call(call, call == WRITE, (long)(bytes + done), size - done)) <= 0)
            system_call(EXIT, 100, 0, 0);
    return bytes;
}

static void *take(u64 size) { return move_all(READ, calloc(1, size), size); }

// The test supplies this: a translation, or a function that does nothing.
void vc4rt_install(Translation *table);

__attribute__((force_align_arg_pointer)) void _start(void) {
    const u32 *sizes = take(8);
    const Request *request = take(sizes[0]);
    const u8 *words = take(sizes[1]);
    u8 *ram = take(request->ram.size);

    u32 length = sizes[1] / INSTRUCTION_BYTES, *firsts = calloc(length + 1, sizeof(u32));
    Step *steps = calloc(length * MOST_STEPS + 1, sizeof(Step));
    Translation *translations = calloc(length + 1, sizeof(Translation));
    vc4rt_decode(words, length, steps, firsts);
    vc4rt_install(translations);

    Code code = {words, steps, firsts, translations, length};
    Report *report = calloc(1, sizeof(Report) + (length + 2) * sizeof(Tally));
    u32 status = vc4rt_advance(vc4rt_open(request, ram, &code, report), 1);
    move_all(WRITE, ram, request->ram.size);
    system_call(EXIT, status != Status_ENDED, 0, 0);
}
