// The state of a dispatch. The enumerations (Signal_END, Fault_TMU_LOAD, ...) come from Python.

typedef __UINT8_TYPE__ u8;
typedef __UINT16_TYPE__ u16;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef __INT32_TYPE__ i32;
typedef __INT64_TYPE__ i64;

#define VECTOR(count) __attribute__((ext_vector_type(count)))
typedef u32 vec VECTOR(LANES);
typedef i32 ivec VECTOR(LANES);  // also a mask: -1 in the lanes where a comparison holds
typedef float fvec VECTOR(LANES);

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define EXPORT __attribute__((visibility("default")))
#define FIELD(word, low, width) ((u32)((word) >> (low)) & ((1u << (width)) - 1))
#define COUNT(word, low, width) (FIELD(((word) >> (low)) - 1, 0, width) + 1)  // 0 is the largest
#define LANE_NUMBERS ((vec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

enum { ROW_BYTES = 4 * LANES, VPM_BYTES = VPM_ROWS * ROW_BYTES, TMU_SLOTS = 8 };
enum { ALL_LANES = (1 << LANES) - 1, HINTS = 64 };
enum { VPM_WRITE = 0, STORE_SHAPE = 2, STORE_GAP = 3 };  // the top two bits of a set-up word

// A jump that waits for its delay slots holds its target's index plus one, or one of these.
enum : u32 { NO_JUMP = 0, JUMP_TO_END = ~0u };

typedef struct Qpu Qpu;

// Translated code runs from q->pc until it waits, spends its fuel or meets something that it lacks,
// and returns the fuel that is left. Each instruction takes 1.
typedef i64 (*Translation)(Qpu *q, i64 fuel);

// One operation: see steps.h and decoder.c. steps.py has the same layout.
typedef struct {
    u8 op, cond, skips, absolute;  // the last three are a branch's
    union {
        struct {
            u8 to, a, b, c;
        };
        u8 slots[4];
    };
    u32 n, index;
} Step;

// program.py has the same layout.
typedef struct {
    const u8 *words;
    const Step *steps;
    const u32 *firsts;                // the first step of each instruction
    const Translation *translations;  // for each instruction and the end; null where there is none
    u32 length;
} Code;

// Counts for one instruction. `flow` is its executions less those of the instruction before it,
// so only jumps need counting.
typedef struct {
    i64 flow, rows, volume;
} Tally;

// What Python reads after each slice. counts.py has the same layout.
typedef struct {
    i64 interpreted;
    i64 fault, fault_qpu, fault_index, fault_detail, fault_link;
    i64 instructions[QPUS];
    i64 positions[QPUS];  // -1 once ended
    Tally tallies[];      // two more than there are instructions
} Report;

typedef struct {
    u32 start, size;
} Range;

// Disjoint ranges of bus addresses, all inside the RAM.
typedef struct {
    Range *ranges;
    u32 count;
} Window;

// What the accesses that make one claim may touch: see vc4rt.qpu.claims.
typedef struct {
    Window words, lines, stores;
    u32 last_offset;  // within its word, that a TMU load's address may have
} Reach;

typedef struct {
    _Alignas(64) u32 mutex;
    u32 semaphores[16];

    _Alignas(64) u8 *memory;  // where bus address 0 would be
    Code code;
    u32 qpu_count, threads;
    bool warmed_up;  // it has outlasted the time in which short launches end
    bool parallel;  // several threads are running now
    bool faulted;
    Report *report;
    Qpu *qpus;
    void *allocation;
} Launch;

// The long operations, which translated code calls instead of holding a copy.
typedef struct {
    u32 (*next_uniform)(Qpu *q, u32 index);
    void (*request_load)(Qpu *q, u32 index, u32 tmu, vec addresses);
    void (*dma_load)(Qpu *q, u32 index, u32 address);
    void (*dma_store)(Qpu *q, u32 index, u32 address);
    void (*vpm_move)(Qpu *q, u32 index, u32 setup, bool write);
    bool (*take_mutex)(Launch *launch);
    bool (*move_semaphore)(Launch *launch, u32 immediate);
} Services;

struct Qpu {
    vec slots[Slot_END];
    vec tmu[2][TMU_SLOTS];
    vec transfer;  // to and from vpm_move

    u32 pc;                      // as an index into the code
    u32 jumps[DELAY_SLOTS];      // the first takes effect after the next instruction
    u32 stray_index, stray_address;  // of the last branch that pointed out of the code
    u32 tmu_requests[2], tmu_pops[2];
    u32 uniforms;
    u32 write_setups[4];  // the last of each kind
    u32 vpm_reads[2], vpm_reads_left[2];
    u32 load_setup, load_pitch;
    u32 code_address;
    bool holds_mutex, real_mutex, waiting, ended;
    bool claimed;  // by a thread
    u32 fault, fault_index, fault_detail, fault_link;
    i64 executed, interpreted, mutex_turns;

    u8 *vpm;
    Tally *tallies;  // of the thread that runs this QPU now
    const Reach *reaches;  // by claim. The first is for the accesses that make none
    const u8 *claims;      // by instruction: each is in range, or OF_CALLER
    Launch *launch;
    Services services;
    u32 recent_lines[RECENT_LINES];
    u32 last_misses[HINTS];  // by instruction, where it last missed the host's caches
    u8 hints[HINTS];  // by instruction, the range of its window that it last used
};

// A fault does not leave at once, which keeps translated code free of exits. The QPU runs to the
// end of its turn, unable to store, and then the first fault is reported.
INLINE void fail(Qpu *q, u32 index, u32 fault, u32 detail) {
    if (q->fault) return;
    q->fault = fault;
    q->fault_index = index;
    q->fault_detail = detail;
    q->fault_link = q->slots[LINK_REGISTER][0];
}

// One bit for each lane of a mask.
INLINE u32 lane_bits(ivec mask) {
    typedef bool bits VECTOR(LANES);
    return __builtin_bit_cast(u16, __builtin_convertvector(mask < 0, bits));
}

INLINE vec choose(ivec mask, vec yes, vec no) { return mask ? yes : no; }
