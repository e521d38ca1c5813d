// What one instruction does. The interpreter passes these functions a word that it has fetched.
// Translated code passes constants, and the C compiler folds the decoding away.

#include "state.h"

#include "arithmetic.h"
#include "ports.h"

#define SIGNAL FIELD(word, 60, 4)
#define UNPACK FIELD(word, 57, 3)
#define PACKS_MUL FIELD(word, 56, 1)
#define PACK FIELD(word, 52, 4)
#define COND_ADD FIELD(word, 49, 3)
#define COND_MUL FIELD(word, 46, 3)
#define SETS_FLAGS FIELD(word, 45, 1)
#define WRITE_SWAP FIELD(word, 44, 1)
#define WADDR_ADD FIELD(word, 38, 6)
#define WADDR_MUL FIELD(word, 32, 6)
#define OP_MUL FIELD(word, 29, 3)
#define OP_ADD FIELD(word, 24, 5)
#define RADDR_A FIELD(word, 18, 6)
#define RADDR_B FIELD(word, 12, 6)
#define ADD_A FIELD(word, 9, 3)
#define ADD_B FIELD(word, 6, 3)
#define MUL_A FIELD(word, 3, 3)
#define MUL_B FIELD(word, 0, 3)
#define LOAD_MODE UNPACK
#define BRANCH_COND PACK
#define BRANCH_RELATIVE FIELD(word, 51, 1)
#define BRANCH_BY_REGISTER FIELD(word, 50, 1)
#define BRANCH_REGISTER FIELD(word, 45, 5)

// The lanes in which a condition other than "never" and "always" holds.
INLINE ivec lanes_where(Qpu *q, u32 cond) {
    ivec set = cond < Cond_NS ? q->flagged == 0 : cond < Cond_CS ? (ivec)q->flagged < 0 : q->carry;
    return cond & 1 ? ~set : set;
}

INLINE vec quad_leaders(vec v) {
    return __builtin_shufflevector(v, v, 0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12);
}

INLINE vec *register_at(Qpu *q, u32 file, u32 address) {
    return address < 32 ? &q->files[file][address] : &q->accumulators[address - Write_R0];
}

// Returns the whole new value of a packed write's destination.
BULKY vec packed(Qpu *q, u32 index, u64 word, u32 address, u32 file, bool is_float, vec value) {
    bool to_register = address <= Write_R3;
    if (PACKS_MUL ? PACK != 3 && !(PACK > 3 && PACK < 8 && to_register) : address >= 32)
        fail(q, index, Fault_ILLEGAL);
    vec item = PACKS_MUL ? float_to_byte(value) : narrow(PACK, is_float, value);
    return place(PACK, item, to_register ? *register_at(q, file, address) : 0);
}

// Each lane takes its leader's value, and obeys its leader's flags.
BULKY void write_r5(Qpu *q, u32 file, u32 cond, vec value) {
    vec lanes = cond == Cond_ALWAYS ? ~0u : (vec)lanes_where(q, cond);
    value = file == FILE_A ? quad_leaders(value) : value[0];
    lanes = file == FILE_A ? quad_leaders(lanes) : lanes[0];
    q->accumulators[5] = choose((ivec)lanes, value, q->accumulators[5]);
}

INLINE void write_result(Qpu *q, u32 index, u64 word, bool from_mul, bool is_float, vec value) {
    u32 address = from_mul ? WADDR_MUL : WADDR_ADD, cond = from_mul ? COND_MUL : COND_ADD;
    if (address == Write_NOP || cond == Cond_NEVER) return;
    u32 file = WRITE_SWAP ^ from_mul;
    if (PACK && (PACKS_MUL ? from_mul : file == FILE_A))
        value = packed(q, index, word, address, file, is_float, value);
    if (address == Write_R5) return write_r5(q, file, cond, value);
    if (address > Write_R3) return write_port(q, index, file, address, value);
    vec *to = register_at(q, file, address);
    *to = cond == Cond_ALWAYS ? value : choose(lanes_where(q, cond), value, *to);
}

INLINE void set_flags(Qpu *q, u32 cond, vec result, ivec carry) {
    if (cond == Cond_NEVER) return;
    ivec lanes = cond == Cond_ALWAYS ? -1 : lanes_where(q, cond);
    q->flagged = choose(lanes, result, q->flagged);
    q->carry = (ivec)choose(lanes, (vec)carry, (vec)q->carry);
}

INLINE u32 small_immediate(u32 code) {
    if (code >= 32 && code < ROTATE_BY_R5) return (127 + ((i32)(code << 28) >> 28)) << 23;
    return (i32)(code << 27) >> 27;
}

INLINE vec read(Qpu *q, u32 index, u32 file, u32 address) {
    if (address == Read_NOP) return 0;
    return address < 32 ? q->files[file][address] : read_port(q, index, file, address);
}

INLINE bool adds_floats(u32 op) { return op >= AddOp_FADD && op <= AddOp_FTOI; }

// The values that the muxes choose from. `r4` and `a` have been unpacked.
typedef struct {
    vec r4, a, b;
} Inputs;

// `numbers` has a bit for each mux that is known to hold no NaN, or all bits if NaNs may pass.
INLINE vec operand(Qpu *q, const Inputs *inputs, u32 mux, u32 numbers) {
    vec v = mux == Mux_A    ? inputs->a
            : mux == Mux_B  ? inputs->b
            : mux == Mux_R4 ? inputs->r4
                            : q->accumulators[mux];
    return numbers >> mux & 1 ? v : without_nan(v);
}

// Returns false, having done nothing, if the QPU must wait.
INLINE bool run_alu(Qpu *q, u32 index, u64 word, u32 numbers) {
    bool immediate = SIGNAL == Signal_SMALL_IMMEDIATE;
    bool pops = SIGNAL == Signal_LOAD_TMU0 || SIGNAL == Signal_LOAD_TMU1;
    if (pops && !load_is_ready(q, SIGNAL & 1)) return false;
    if ((RADDR_A == Read_MUTEX || (RADDR_B == Read_MUTEX && !immediate)) && !acquire_mutex(q))
        return false;
    if (!(immediate || pops || SIGNAL == Signal_NONE || SIGNAL == Signal_END) ||
        (RADDR_A == Read_UNIFORM && RADDR_B == Read_UNIFORM && !immediate))
        fail(q, index, Fault_ILLEGAL);

    Inputs in;
    in.a = read(q, index, FILE_A, RADDR_A);
    in.b = immediate ? small_immediate(RADDR_B) : read(q, index, FILE_B, RADDR_B);
    in.r4 = q->accumulators[4];
    if (UNPACK) {
        bool add_wants = adds_floats(OP_ADD) &&
                         (ADD_A == Mux_A || (ADD_B == Mux_A && OP_ADD != AddOp_FTOI));
        bool mul_wants = OP_MUL == MulOp_FMUL && (MUL_A == Mux_A || MUL_B == Mux_A);
        vec v = unpack(UNPACK, PACKS_MUL || add_wants || mul_wants, PACKS_MUL ? in.r4 : in.a);
        if (PACKS_MUL) in.r4 = v;
        else in.a = v;
    }

    vec sum = 0, product = 0, flagged = 0;
    ivec carry = 0;
    if (OP_MUL) {
        u32 passed = OP_MUL == MulOp_FMUL ? numbers : ~0u;
        vec a = operand(q, &in, MUL_A, passed), b = operand(q, &in, MUL_B, passed);
        product = mul_alu(OP_MUL, a, b);
        if (SETS_FLAGS) carry = mul_alu_carry(OP_MUL, a, b);
        if (immediate && RADDR_B >= ROTATE_BY_R5) {
            u32 count = RADDR_B == ROTATE_BY_R5 ? q->accumulators[5][0] : RADDR_B;
            bool whole = MUL_A < Mux_R4 && MUL_B < Mux_R4;
            product = rotate_result(product, count, whole);
            if (SETS_FLAGS) carry = (ivec)rotate_result((vec)carry, count, whole);
        }
        flagged = product;
    }
    if (OP_ADD) {
        u32 passed = OP_ADD <= AddOp_FSUB ? numbers : ~0u;
        vec a = operand(q, &in, ADD_A, passed), b = operand(q, &in, ADD_B, passed);
        if (!add_alu(OP_ADD, a, b, &sum)) fail(q, index, Fault_ILLEGAL);
        flagged = sum;
        if (SETS_FLAGS) carry = add_alu_carry(OP_ADD, a, b, sum);
        if (PACK && !PACKS_MUL && !WRITE_SWAP) sum = saturated(OP_ADD, a, b, sum);
    }

    bool sum_is_float = OP_ADD <= AddOp_ITOF && OP_ADD != AddOp_FTOI;
    if (OP_ADD) write_result(q, index, word, false, sum_is_float, sum);
    write_result(q, index, word, true, OP_MUL == MulOp_FMUL, product);
    if (SETS_FLAGS) set_flags(q, OP_ADD ? COND_ADD : COND_MUL, flagged, carry);
    if (pops) q->accumulators[4] = pop_load(q, SIGNAL & 1);
    return true;
}

BULKY void offer_to_both_alus(Qpu *q, u32 index, u64 word, vec value) {
    write_result(q, index, word, false, false, value);
    write_result(q, index, word, true, false, value);
    if (SETS_FLAGS) set_flags(q, COND_ADD, value, 0);
}

// Returns false, having done nothing, if the QPU must wait.
INLINE bool run_load(Qpu *q, u32 index, u64 word) {
    vec value = (u32)word;
    if (LOAD_MODE == LoadMode_SEMAPHORE) {
        if (!q->services.move_semaphore(q->launch, word)) return false;
    } else if (LOAD_MODE == LoadMode_SIGNED_LANES || LOAD_MODE == LoadMode_UNSIGNED_LANES) {
        vec low = value >> LANE_NUMBERS & 1, high = value >> (LANE_NUMBERS + 15) & 2;
        value = LOAD_MODE == LoadMode_SIGNED_LANES ? low - high : low + high;
    } else if (LOAD_MODE != LoadMode_WORD) {
        fail(q, index, Fault_ILLEGAL);
    }
    offer_to_both_alus(q, index, word, value);
    return true;
}

INLINE u32 link_address(Qpu *q, u32 index) {
    return q->code_address + (index + 1 + DELAY_SLOTS) * INSTRUCTION_BYTES;
}

// Where a branch would go, as an index. Every place outside the code is `length + 1`.
INLINE u32 branch_target(Qpu *q, u32 index, u64 word, u32 length) {
    u32 address = (u32)word + (BRANCH_RELATIVE ? link_address(q, index) : 0) +
                  (BRANCH_BY_REGISTER ? q->files[FILE_A][BRANCH_REGISTER][LANES - 1] : 0);
    u32 offset = address - q->code_address;
    if (offset % INSTRUCTION_BYTES == 0 && offset / INSTRUCTION_BYTES < length)
        return offset / INSTRUCTION_BYTES;
    q->stray_address = address;
    q->stray_index = index + DELAY_SLOTS;
    return length + 1;
}

// Returns whether the branch is taken, and if so has written its link.
INLINE bool run_branch(Qpu *q, u32 index, u64 word) {
    if (BRANCH_COND != BranchCond_ALWAYS) {
        if (BRANCH_COND > BranchCond_ANY_CC) return fail(q, index, Fault_ILLEGAL), false;
        u32 lanes = lane_bits(lanes_where(q, Cond_ZS + (BRANCH_COND >> 2) * 2 + (BRANCH_COND & 1)));
        if (BRANCH_COND & 2 ? lanes == 0 : lanes != 0xFFFF) return false;
    }
    // Below its own fields, a branch has those of a load whose two conditions are "always".
    u64 load = (word & ((1ull << 46) - 1)) | (u64)Cond_ALWAYS << 46 | (u64)Cond_ALWAYS << 49;
    offer_to_both_alus(q, index, load, link_address(q, index));
    return true;
}

// Control passes from just before `from` to `to`.
INLINE void count_jump(Qpu *q, u32 from, u32 to) {
    q->tallies[from].flow--;
    q->tallies[to].flow++;
}
