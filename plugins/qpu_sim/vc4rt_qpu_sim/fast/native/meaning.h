// Each step of steps.h as a function, and the pieces of a branch.

#include "state.h"

#include "arithmetic.h"
#include "ports.h"

#define STEP(type, name) INLINE type step_##name(Qpu *q, u32 index, u32 n, vec a, vec b, vec c)
#define VALUE(name, expression) STEP(vec, name) { return expression; }
#define EFFECT(name, expression) STEP(void, name) { expression; }
#define WAIT(name, expression) STEP(bool, name) { return !(q->waiting = !(expression)); }
#include "steps.h"

// The value of a slot from Slot_LANE_NUMBERS on.
INLINE vec fixed_slot(u32 slot) {
    u32 code = slot - Slot_IMMEDIATES;
    if (slot == Slot_LANE_NUMBERS) return LANE_NUMBERS;
    return code < 32 ? (i32)(code << 27) >> 27 : (127 + ((i32)(code << 28) >> 28)) << 23;
}

// `flags` are the carries for a condition on them, and otherwise the result that set the flags.
INLINE bool branch_is_taken(u32 cond, vec flags) {
    u32 set = cond < BranchCond_ALL_NS ? lane_bits(flags == 0) : lane_bits((ivec)flags);
    u32 lanes = cond & 1 ? set ^ ALL_LANES : set;
    return cond == BranchCond_ALWAYS || (cond & 2 ? lanes != 0 : lanes == ALL_LANES);
}

// The index at an offset in bytes from the code's start. Every place outside is `length + 1`.
INLINE u32 branch_target(Qpu *q, u32 index, u32 offset, u32 length) {
    if (offset % INSTRUCTION_BYTES == 0 && offset / INSTRUCTION_BYTES < length)
        return offset / INSTRUCTION_BYTES;
    q->stray_address = q->code_address + offset;
    q->stray_index = index + DELAY_SLOTS;
    return length + 1;
}

// Control passes from just before `from` to `to`.
INLINE void count_jump(Qpu *q, u32 from, u32 to) {
    q->tallies[from].flow--;
    q->tallies[to].flow++;
}
