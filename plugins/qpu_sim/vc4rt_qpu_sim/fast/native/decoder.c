// Turns each instruction into a few steps, of one operation each, over the slots of a QPU.
//
// An instruction reads everything before it writes anything. So its steps first compute into
// temporary slots and then move the results into place, and `drop_moves` removes what it can.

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

// Code is decoded once, so this is compiled for a short wait and not for speed.
#define DECODER static __attribute__((minsize, noinline))

// Three kinds of step steer. A `branch` tests the flags `a` for its `cond`. If that fails, it skips
// the `skips` steps that write its link. It aims at `n` plus lane 15 of `b`, which is an address if
// `absolute` and otherwise counts from the code's start. Its `land` follows its delay slots.
// `leave` stands for an instruction that must run alone, and for the end of the code.
#define VALUE(name, expression) Op_##name,
#define EFFECT(name, expression) Op_##name,
#define WAIT(name, expression) Op_##name,
enum : u8 {
    Op_leave, Op_land, Op_branch,
#include "steps.h"
};

#define VALUE(name, expression) " " #name
#define EFFECT(name, expression) " " #name
#define WAIT(name, expression) " " #name
EXPORT const char *const vc4rt_step_names = "leave land branch"
#include "steps.h"
    ;

enum { NONE = Slot_IMMEDIATES };  // it holds zero, and no step writes it
enum { FILE_A, FILE_B };

// An operation that is missing here is reserved, and one with no carry clears the flag.
typedef struct {
    u8 op, carry;
} Operation;

static const Operation ADD_OPERATIONS[32] = {
    [AddOp_FADD] = {Op_fadd, Op_carry_fadd},
    [AddOp_FSUB] = {Op_fsub, Op_carry_fadd},
    [AddOp_FMIN] = {Op_fmin, Op_carry_fmax},
    [AddOp_FMAX] = {Op_fmax, Op_carry_fmax},
    [AddOp_FMINABS] = {Op_fminabs, Op_carry_fmaxabs},
    [AddOp_FMAXABS] = {Op_fmaxabs, Op_carry_fmaxabs},
    [AddOp_FTOI] = {Op_ftoi},
    [AddOp_ITOF] = {Op_itof},
    [AddOp_ADD] = {Op_add, Op_carry_add},
    [AddOp_SUB] = {Op_sub, Op_carry_sub},
    [AddOp_SHR] = {Op_shr, Op_carry_shr},
    [AddOp_ASR] = {Op_asr, Op_carry_shr},
    [AddOp_ROR] = {Op_ror},
    [AddOp_SHL] = {Op_shl, Op_carry_shl},
    [AddOp_MIN] = {Op_min, Op_carry_max},
    [AddOp_MAX] = {Op_max, Op_carry_max},
    [AddOp_AND] = {Op_and},
    [AddOp_OR] = {Op_or},
    [AddOp_XOR] = {Op_xor},
    [AddOp_NOT] = {Op_not},
    [AddOp_CLZ] = {Op_clz},
    [AddOp_V8ADDS] = {Op_v8adds},
    [AddOp_V8SUBS] = {Op_v8subs},
};

static const Operation MUL_OPERATIONS[8] = {
    [MulOp_FMUL] = {Op_fmul},
    [MulOp_MUL24] = {Op_mul24, Op_carry_mul24},
    [MulOp_V8MULD] = {Op_v8muld},
    [MulOp_V8MIN] = {Op_v8min},
    [MulOp_V8MAX] = {Op_v8max},
    [MulOp_V8ADDS] = {Op_v8adds},
    [MulOp_V8SUBS] = {Op_v8subs},
};

// The steps of one instruction so far. Each temporary is written once.
typedef struct {
    Step *first, *next;
    u32 index, temporary;
} Decoder;

DECODER u32 emit(Decoder *d, u32 op, u32 to, u32 n, u32 a, u32 b, u32 c) {
    *d->next++ = (Step){.op = op, .to = to, .a = a, .b = b, .c = c, .n = n, .index = d->index};
    return to;
}

// Returns the temporary that holds the result.
DECODER u32 compute(Decoder *d, u32 op, u32 n, u32 a, u32 b, u32 c) {
    return emit(d, op, d->temporary++, n, a, b, c);
}

DECODER u32 convert(Decoder *d, u32 op, u32 n, u32 a) { return compute(d, op, n, a, NONE, NONE); }
DECODER void assign(Decoder *d, u32 to, u32 a) { emit(d, Op_move, to, 0, a, NONE, NONE); }
DECODER void act(Decoder *d, u32 op, u32 n, u32 a) { emit(d, op, NONE, n, a, NONE, NONE); }
DECODER u32 refuse(Decoder *d) { return act(d, Op_illegal, 0, NONE), NONE; }

DECODER u32 read(Decoder *d, u32 file, u32 address) {
    switch (address) {
    case 0 ... 31: return 32 * file + address;
    case Read_UNIFORM: return convert(d, Op_read_uniform, 0, NONE);
    case Read_VPM: return convert(d, Op_read_vpm, 0, NONE);
    case Read_NUMBER: return file == FILE_A ? Slot_LANE_NUMBERS : Slot_QPU_NUMBER;
    case Read_DMA_BUSY:  // a transfer is over as soon as it starts
    case Read_DMA_WAIT:
    case Read_MUTEX:
    case Read_NOP: return NONE;
    default: return refuse(d);
    }
}

static u32 flags_for(u32 cond) { return cond < Cond_CS ? Slot_FLAGGED : Slot_CARRY; }

// `value` where the condition holds in `flags`, and `old` elsewhere.
DECODER u32 merge(Decoder *d, u32 cond, u32 flags, u32 value, u32 old) {
    if (cond == Cond_ALWAYS) return value;
    u32 op = cond < Cond_NS ? Op_where_zero : Op_where_negative;
    return compute(d, op, 0, cond & 1 ? old : value, cond & 1 ? value : old, flags);
}

// `old` is NONE for a destination that is no register.
DECODER u32 pack(Decoder *d, u64 word, bool is_float, u32 value, u32 old) {
    if (PACKS_MUL ? PACK != 3 && !(PACK > 3 && PACK < 8 && old != NONE) : old >= Slot_R0)
        refuse(d);
    if (PACKS_MUL) value = convert(d, Op_float_to_byte, 0, value);
    else if (is_float && (PACK % 8 == 1 || PACK % 8 == 2))
        value = convert(d, Op_float_to_half, 0, value);
    else if (PACK > 8) value = convert(d, Op_clamp, PACK, value);
    return compute(d, Op_place, PACK, value, old, NONE);
}

// Each lane takes its leader's value, and obeys its leader's flags.
DECODER void write_r5(Decoder *d, u32 file, u32 cond, u32 value) {
    u32 spread = file == FILE_A ? Op_quad_leaders : Op_lane_zero;
    u32 flags = cond == Cond_ALWAYS ? NONE : convert(d, spread, 0, flags_for(cond));
    assign(d, Slot_R5, merge(d, cond, flags, convert(d, spread, 0, value), Slot_R5));
}

DECODER void write_port(Decoder *d, u32 file, u32 address, u32 value) {
    switch (address) {
    case Write_TMU_NOSWAP:
    case Write_HOST_INTERRUPT: return;
    case Write_UNIFORMS_ADDRESS: return act(d, Op_move_uniforms, 0, value);
    case Write_VPM: return act(d, Op_write_vpm, 0, value);
    case Write_VPM_SETUP: return act(d, file ? Op_set_up_writing : Op_set_up_reading, 0, value);
    case Write_DMA_ADDRESS: return act(d, file ? Op_dma_store : Op_dma_load, 0, value);
    case Write_MUTEX: return act(d, Op_release_mutex, 0, NONE);
    case Write_SFU_RECIP: return assign(d, Slot_R4, convert(d, Op_recip, 0, value));
    case Write_SFU_RSQRT: return assign(d, Slot_R4, convert(d, Op_rsqrt, 0, value));
    case Write_SFU_EXP2: return assign(d, Slot_R4, convert(d, Op_exp2, 0, value));
    case Write_SFU_LOG2: return assign(d, Slot_R4, convert(d, Op_log2, 0, value));
    case Write_TMU0_S:
    case Write_TMU1_S: return act(d, Op_request_load, address == Write_TMU1_S, value);
    default: refuse(d);
    }
}

DECODER void write(Decoder *d, u64 word, bool from_mul, bool is_float, u32 value) {
    u32 address = from_mul ? WADDR_MUL : WADDR_ADD, cond = from_mul ? COND_MUL : COND_ADD;
    if (address == Write_NOP || cond == Cond_NEVER) return;
    u32 file = WRITE_SWAP ^ from_mul;
    u32 slot = address < 32          ? 32 * file + address
               : address <= Write_R3 ? Slot_R0 + address - Write_R0
                                     : NONE;
    if (PACK && (PACKS_MUL ? from_mul : file == FILE_A))
        value = pack(d, word, is_float, value, slot);
    if (slot != NONE) assign(d, slot, merge(d, cond, flags_for(cond), value, slot));
    else if (address == Write_R5) write_r5(d, file, cond, value);
    else write_port(d, file, address, value);
}

DECODER void set_flags(Decoder *d, u32 cond, u32 result, u32 carry) {
    if (cond == Cond_NEVER) return;
    result = merge(d, cond, flags_for(cond), result, Slot_FLAGGED);
    carry = merge(d, cond, flags_for(cond), carry, Slot_CARRY);
    assign(d, Slot_FLAGGED, result);
    assign(d, Slot_CARRY, carry);
}

typedef struct {
    u32 value, carry;
} Result;

DECODER Result operate(Decoder *d, Operation operation, u32 a, u32 b, bool wants_carry) {
    u32 op = operation.op ?: Op_move;
    if (!operation.op) refuse(d);
    if (a == b && (op == Op_or || op == Op_v8min)) op = Op_move;
    u32 value = compute(d, op, 0, a, op == Op_move ? NONE : b, NONE);
    bool carries = wants_carry && operation.carry;
    return (Result){value, carries ? compute(d, operation.carry, 0, a, b, value) : NONE};
}

DECODER void decode_alu(Decoder *d, u64 word) {
    bool immediate = SIGNAL == Signal_SMALL_IMMEDIATE;
    bool pops = SIGNAL == Signal_LOAD_TMU0 || SIGNAL == Signal_LOAD_TMU1;
    if (RADDR_A == Read_MUTEX || (RADDR_B == Read_MUTEX && !immediate))
        act(d, Op_acquire_mutex, 0, NONE);
    if (!(immediate || pops || SIGNAL == Signal_NONE || SIGNAL == Signal_END) ||
        (RADDR_A == Read_UNIFORM && RADDR_B == Read_UNIFORM && !immediate))
        refuse(d);

    bool rotates = immediate && RADDR_B >= ROTATE_BY_R5;
    u8 muxes[] = {Slot_R0, Slot_R0 + 1, Slot_R0 + 2, Slot_R0 + 3, Slot_R4, Slot_R5, 0, 0};
    muxes[Mux_A] = read(d, FILE_A, RADDR_A);
    muxes[Mux_B] = immediate ? Slot_IMMEDIATES + RADDR_B - 32 * rotates : read(d, FILE_B, RADDR_B);
    if (UNPACK) {
        bool add_wants = OP_ADD >= AddOp_FADD && OP_ADD <= AddOp_FTOI &&
                         (ADD_A == Mux_A || (ADD_B == Mux_A && OP_ADD != AddOp_FTOI));
        bool mul_wants = OP_MUL == MulOp_FMUL && (MUL_A == Mux_A || MUL_B == Mux_A);
        u32 op = PACKS_MUL || add_wants || mul_wants ? Op_unpack_float : Op_unpack_integer;
        u8 *input = &muxes[PACKS_MUL ? Mux_R4 : Mux_A];
        *input = convert(d, op, UNPACK, *input);
    }

    Result product = {NONE, NONE}, sum = {NONE, NONE};
    if (OP_MUL) {
        bool flags = SETS_FLAGS && !OP_ADD;
        product = operate(d, MUL_OPERATIONS[OP_MUL], muxes[MUL_A], muxes[MUL_B], flags);
        if (rotates) {
            u32 op = MUL_A < Mux_R4 && MUL_B < Mux_R4 ? Op_rotate : Op_rotate_quads;
            u32 by = RADDR_B == ROTATE_BY_R5 ? Slot_R5 : NONE;
            product.value = compute(d, op, RADDR_B % LANES, product.value, by, NONE);
            if (flags) product.carry = compute(d, op, RADDR_B % LANES, product.carry, by, NONE);
        }
    }
    if (OP_ADD) {
        u32 a = muxes[ADD_A], b = muxes[ADD_B];
        sum = operate(d, ADD_OPERATIONS[OP_ADD], a, b, SETS_FLAGS);
        // A pack sees a sum or a difference that has overflowed as the nearest int32.
        u32 value = sum.value;
        u32 saturating = OP_ADD == AddOp_ADD ? Op_add_saturated : Op_sub_saturated;
        if (PACK && !PACKS_MUL && !WRITE_SWAP && (OP_ADD == AddOp_ADD || OP_ADD == AddOp_SUB))
            value = compute(d, saturating, 0, a, b, NONE);
        write(d, word, false, OP_ADD <= AddOp_ITOF && OP_ADD != AddOp_FTOI, value);
    }
    write(d, word, true, OP_MUL == MulOp_FMUL, product.value);
    Result flagged = OP_ADD ? sum : product;
    if (SETS_FLAGS) set_flags(d, OP_ADD ? COND_ADD : COND_MUL, flagged.value, flagged.carry);
    if (pops) assign(d, Slot_R4, convert(d, Op_pop_load, SIGNAL & 1, NONE));
}

DECODER void offer_to_both_alus(Decoder *d, u64 word, u32 op, u32 n) {
    u32 value = convert(d, op, n, NONE);
    write(d, word, false, false, value);
    write(d, word, true, false, value);
    if (SETS_FLAGS) set_flags(d, COND_ADD, value, NONE);
}

DECODER void decode_load(Decoder *d, u64 word) {
    u32 op = Op_constant;
    if (LOAD_MODE == LoadMode_SEMAPHORE) act(d, Op_move_semaphore, word, NONE);
    else if (LOAD_MODE == LoadMode_SIGNED_LANES) op = Op_signed_lanes;
    else if (LOAD_MODE == LoadMode_UNSIGNED_LANES) op = Op_unsigned_lanes;
    else if (LOAD_MODE != LoadMode_WORD) refuse(d);
    offer_to_both_alus(d, word, op, word);
}

DECODER void decode_branch(Decoder *d, u64 word) {
    if (BRANCH_COND > BranchCond_ANY_CC && BRANCH_COND != BranchCond_ALWAYS) return (void)refuse(d);
    u32 link = (d->index + 1 + DELAY_SLOTS) * INSTRUCTION_BYTES;
    u32 flags = BRANCH_COND < BranchCond_ALL_CS ? Slot_FLAGGED : Slot_CARRY;
    u32 base = BRANCH_BY_REGISTER ? BRANCH_REGISTER : NONE;
    emit(d, Op_branch, NONE, (u32)word + BRANCH_RELATIVE * link, flags, base, NONE);
    d->first->cond = BRANCH_COND;
    d->first->absolute = !BRANCH_RELATIVE;
    if (WADDR_ADD == Write_NOP && WADDR_MUL == Write_NOP && !SETS_FLAGS) return;
    // Below its own fields, a branch has those of a load whose two conditions are "always".
    u64 load = (word & ((1ull << 46) - 1)) | (u64)Cond_ALWAYS << 46 | (u64)Cond_ALWAYS << 49;
    offer_to_both_alus(d, load, Op_link, link);
}

static bool is_temporary(u32 slot) { return slot >= Slot_TEMPORARIES && slot < Slot_QPU_NUMBER; }
static bool reads(const Step *s, u32 slot) { return s->a == slot || s->b == slot || s->c == slot; }

// Whether the slot `real` can stand in for a temporary from `start` on: while the temporary is
// still to be read, no step but `move` writes `real`.
DECODER bool stays_put(const Decoder *d, const Step *start, const Step *move, u32 real,
                       u32 temporary) {
    bool overwritten = false;
    for (const Step *s = start + 1; s < d->next; s++) {
        if (overwritten && reads(s, temporary)) return false;
        overwritten |= s != move && s->to == real;
    }
    return true;
}

// Returns the temporary of a move that can go, if the move's other slot takes its place, or NONE.
DECODER u32 spare_temporary(const Decoder *d, const Step *move) {
    if (is_temporary(move->to))
        return stays_put(d, move, move, move->a, move->to) ? move->to : NONE;
    if (!is_temporary(move->a)) return NONE;
    const Step *maker = move - 1;
    for (; maker->to != move->a; maker--)
        if (reads(maker, move->to) || maker->to == move->to) return NONE;
    return stays_put(d, maker, move, move->to, move->a) ? move->a : NONE;
}

DECODER void drop_moves(Decoder *d) {
    for (Step *move = d->first; move < d->next;) {
        u32 old = move->op == Op_move ? spare_temporary(d, move) : NONE;
        if (old == NONE) {
            move++;
            continue;
        }
        u32 new = old == move->to ? move->a : move->to;
        __builtin_memmove(move, move + 1, (--d->next - move) * sizeof(Step));
        for (Step *s = d->first; s < d->next; s++)
            for (u8 *slot = s->slots; slot < s->slots + sizeof s->slots; slot++)
                if (*slot == old) *slot = new;
    }
}

// Writes fewer than MOST_STEPS steps, and returns their end.
DECODER Step *decode(u64 word, u32 index, Step *steps) {
    Decoder d = {steps, steps, index, Slot_TEMPORARIES};
    if (SIGNAL < Signal_LOAD_IMMEDIATE) decode_alu(&d, word);
    else if (SIGNAL == Signal_LOAD_IMMEDIATE) decode_load(&d, word);
    else decode_branch(&d, word);
    drop_moves(&d);
    if (d.next > steps && steps->op == Op_branch) steps->skips = d.next - steps - 1;
    return d.next;
}

static u64 word_at(const u8 *code, u32 index) {
    u64 word;
    __builtin_memcpy(&word, code + (u64)index * INSTRUCTION_BYTES, sizeof word);
    return word;
}

static bool steers(u64 word) { return SIGNAL == Signal_BRANCH || SIGNAL == Signal_END; }

// Whether this is a branch whose delay slots are all there, and neither branch nor end.
DECODER bool is_plain_branch(const u8 *code, u32 index, u32 length) {
    u64 word = word_at(code, index);
    if (SIGNAL != Signal_BRANCH || index + DELAY_SLOTS >= length) return false;
    for (u32 slot = 1; slot <= DELAY_SLOTS; slot++)
        if (steers(word_at(code, index + slot))) return false;
    return true;
}

// Fills `steps`, and `firsts` with the first step of each instruction and then of the code's end.
EXPORT __attribute__((minsize))
void vc4rt_decode(const u8 *code, u32 length, Step *steps, u32 *firsts) {
    Step *next = steps;
    for (u32 index = 0, landing = ~0u;; index++) {
        if (index == landing) *next++ = (Step){.op = Op_land, .index = index};
        firsts[index] = next - steps;
        if (index < length && is_plain_branch(code, index, length)) {
            landing = index + 1 + DELAY_SLOTS;
        } else if (index == length || steers(word_at(code, index))) {
            *next++ = (Step){.op = Op_leave, .index = index};
            if (index == length) return;
            continue;
        }
        next = decode(word_at(code, index), index, next);
    }
}
