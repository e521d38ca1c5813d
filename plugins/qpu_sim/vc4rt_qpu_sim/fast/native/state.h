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
// The interpreter keeps one copy of such a function, which halves the time to compile it.
#ifdef INTERPRETER
#define BULKY static __attribute__((noinline))
#else
#define BULKY INLINE
#endif
#define EXPORT __attribute__((visibility("default")))
#define FIELD(word, low, width) ((u32)((word) >> (low)) & ((1u << (width)) - 1))
#define COUNT(word, low, width) (FIELD(((word) >> (low)) - 1, 0, width) + 1)  // 0 is the largest
#define LANE_NUMBERS ((vec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

enum { ROW_BYTES = 4 * LANES, VPM_BYTES = VPM_ROWS * ROW_BYTES, TMU_SLOTS = 8 };
enum { FILE_A, FILE_B };

// A jump that waits for its delay slots holds its target's index plus one, or one of these.
enum : u32 { NO_JUMP = 0, JUMP_TO_END = ~0u };

typedef struct Qpu Qpu;

// Translated code runs from q->pc until its fuel is spent or it meets something that it lacks,
// and returns the fuel that is left. An instruction takes one unit of fuel.
typedef i64 (*Translation)(Qpu *q, i64 fuel);

// Counts for one instruction. `flow` is its executions less those of the instruction before it,
// so only jumps need counting.
typedef struct {
    i64 flow, rows, volume;
} Tally;

// What Python reads after each slice. counts.py has the same layout.
typedef struct {
    i64 interpreted;
    i64 fault, fault_qpu, fault_index, fault_detail;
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

typedef struct {
    _Alignas(64) u32 mutex;
    u32 semaphores[16];

    _Alignas(64) u8 *memory;  // where bus address 0 would be
    Window words, lines, stores;
    const u8 *code;
    u32 code_address, length;
    u32 qpu_count, threads;
    bool warmed_up;  // it has outlasted the time in which short launches end
    bool parallel;  // several threads are running now
    bool faulted;
    const Translation *translations;  // for each instruction, or null
    Report *report;
    Qpu *qpus;
    void *allocation;
} Launch;

// The long operations, which translated code calls instead of holding a copy.
typedef struct {
    void (*fault)(Qpu *q, u32 index, u32 fault, u32 detail);
    u32 (*next_uniform)(Qpu *q, u32 index);
    void (*gather)(Qpu *q, u32 index, vec *slot);
    void (*dma_load)(Qpu *q, u32 index, u32 address);
    void (*dma_store)(Qpu *q, u32 index, u32 address);
    void (*vpm_move)(Qpu *q, u32 index, u32 setup, bool write);
    bool (*take_mutex)(Launch *launch);
    bool (*move_semaphore)(Launch *launch, u32 immediate);
} Services;

struct Qpu {
    vec files[2][32];
    vec accumulators[6];
    vec flagged;  // the result that last set the flags: Z and N follow from it
    ivec carry;
    vec tmu[2][TMU_SLOTS];
    vec transfer;  // to and from vpm_move

    u32 pc;                      // as an index into the code
    u32 jumps[DELAY_SLOTS];      // the first takes effect after the next instruction
    u32 stray_index, stray_address;  // of the last branch that pointed out of the code
    u32 tmu_requests[2], tmu_pops[2];
    u32 uniforms;
    u32 vpm_write, vpm_reads[2], vpm_reads_left[2];
    u32 load_setup, load_pitch, store_setup, store_gap;
    u32 number, code_address;
    bool holds_mutex, real_mutex, ended;
    bool claimed;  // by a thread
    u32 fault, fault_index, fault_detail;
    i64 executed, interpreted, mutex_turns;

    u8 *vpm;
    Tally *tallies;  // of the thread that runs this QPU now
    Launch *launch;
    Services services;
    u32 recent_lines[RECENT_LINES];
};

// A fault does not leave at once, which keeps translated code free of exits. The QPU runs to the
// end of its turn, unable to store, and then the first fault is reported.
INLINE void fail(Qpu *q, u32 index, u32 fault) { q->services.fault(q, index, fault, 0); }

// One bit for each lane of a mask.
INLINE u32 lane_bits(ivec mask) {
    typedef bool bits VECTOR(LANES);
    return __builtin_bit_cast(u16, __builtin_convertvector(mask < 0, bits));
}

INLINE vec choose(ivec mask, vec yes, vec no) { return mask ? yes : no; }
