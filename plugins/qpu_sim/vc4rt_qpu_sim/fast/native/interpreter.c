// Runs one QPU: through translated code where there is some, and otherwise step by step.

// Runs from a step of the instruction at q->pc, as a translation does. It also stops at a branch
// that leads to translated code.
static i64 run_steps(Qpu *q, const Step *s, i64 fuel) {
#define VALUE(name, expression) &&do_##name,
#define EFFECT(name, expression) &&do_##name,
#define WAIT(name, expression) &&do_##name,
    static const void *const handlers[] = {
        &&leave, &&land, &&branch,
#include "steps.h"
    };
    const Code code = q->launch->code;
    u32 jump = NO_JUMP, landing = 0, pc;
    i64 limit = q->pc + fuel;  // where straight code would run out of fuel
    goto *handlers[s->op];

#define NEXT goto *handlers[(++s)->op];
#define CALL(name) step_##name(q, s->index, s->n, q->slots[s->a], q->slots[s->b], q->slots[s->c])
#define VALUE(name, expression) do_##name: q->slots[s->to] = CALL(name); NEXT
#define EFFECT(name, expression) do_##name: CALL(name); NEXT
#define WAIT(name, expression) do_##name: if (!CALL(name)) goto leave; NEXT
#include "steps.h"

branch:
    if (branch_is_taken(s->cond, q->slots[s->a])) {
        u32 offset = s->n + q->slots[s->b][LANES - 1] - (s->absolute ? q->code_address : 0);
        jump = branch_target(q, s->index, offset, code.length) + 1;
        landing = s->index + 1 + DELAY_SLOTS;
    } else if (__builtin_expect(s->skips, 0)) {
        s += s->skips;
    }
    NEXT
land:
    pc = s->index;
    if (jump == NO_JUMP) {
        if (code.translations[pc]) goto stop;
        NEXT
    }
    count_jump(q, pc, jump - 1);
    limit += (i64)jump - 1 - pc;
    pc = jump - 1;
    jump = NO_JUMP;
    if (pc >= limit || pc >= code.length || code.translations[pc]) goto stop;
    s = code.steps + code.firsts[pc];
    goto *handlers[s->op];
leave:
    pc = s->index;
    if (jump != NO_JUMP) q->jumps[landing - 1 - pc] = jump;
stop:
    q->pc = pc;
    return limit - pc;
}

// Runs one instruction, whatever jumps are pending, unless the QPU must wait.
static i64 run_alone(Qpu *q, i64 fuel) {
    u32 index = q->pc, jump = q->jumps[0], third = q->jumps[2];
    u64 word = word_at(q->launch->code.words, index);
    Step steps[MOST_STEPS];
    *decode(word, index, steps) = (Step){.op = Op_leave, .index = index + 1};
    q->jumps[2] = NO_JUMP;  // a branch that is taken enters itself here
    fuel = run_steps(q, steps, fuel);
    if (q->waiting) return q->jumps[2] = third, fuel;
    q->jumps[0] = q->jumps[1];
    q->jumps[1] = SIGNAL == Signal_END ? JUMP_TO_END : third;
    if (jump == JUMP_TO_END) {
        q->tallies[index + 1].flow--;
        q->ended = true;
    } else if (jump != NO_JUMP) {
        count_jump(q, index + 1, q->pc = jump - 1);
    }
    return fuel;
}

static void leave_code(Qpu *q, u32 length) {
    u32 end = q->code_address + length * INSTRUCTION_BYTES;
    if (q->pc == length) fail(q, length - 1, Fault_STRAY, end);
    else fail(q, q->stray_index, Fault_STRAY, q->stray_address);
}

// Runs until the QPU waits, ends or has spent about this much fuel. Returns how much it spent.
static i64 run_qpu(Qpu *q, i64 allowance) {
    const Code *code = &q->launch->code;
    i64 fuel = allowance;
    for (q->waiting = false; fuel > 0 && !q->waiting && !q->ended && !q->fault;) {
        if (q->pc >= code->length) {
            leave_code(q, code->length);
            break;
        }
        const Step *step = code->steps + code->firsts[q->pc];
        bool tangled = q->jumps[0] | q->jumps[1] | q->jumps[2];
        Translation translation = code->translations[q->pc];
        if (tangled || (step->op == Op_leave && step->index == q->pc)) {
            fuel = run_alone(q, fuel);
        } else if (translation) {
            fuel = translation(q, fuel);
        } else {
            i64 before = fuel;
            fuel = run_steps(q, step, fuel);
            q->interpreted += before - fuel;
        }
    }
    q->executed += allowance - fuel;
    return allowance - fuel;
}
