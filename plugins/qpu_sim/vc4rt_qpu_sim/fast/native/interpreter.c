// Runs one QPU: through translated code where there is some, and otherwise word by word.

// Returns false, having done nothing, if the QPU must wait.
INLINE bool interpret(Qpu *q, const Launch *launch) {
    u32 index = q->pc, jump = q->jumps[0], new_jump = NO_JUMP;
    u64 word;
    __builtin_memcpy(&word, launch->code + (u64)index * INSTRUCTION_BYTES, sizeof word);
    if (SIGNAL < Signal_LOAD_IMMEDIATE) {
        if (!run_alu(q, index, word, 0)) return false;
    } else if (SIGNAL == Signal_LOAD_IMMEDIATE) {
        if (!run_load(q, index, word)) return false;
    } else {
        u32 target = branch_target(q, index, word, launch->length);
        if (run_branch(q, index, word)) new_jump = target + 1;
    }
    q->jumps[0] = q->jumps[1];
    q->jumps[1] = SIGNAL == Signal_END ? JUMP_TO_END : q->jumps[2];
    q->jumps[2] = new_jump;
    q->pc = index + 1;
    if (jump == JUMP_TO_END) {
        q->tallies[index + 1].flow--;
        q->ended = true;
    } else if (jump != NO_JUMP) {
        count_jump(q, index + 1, q->pc = jump - 1);
    }
    return true;
}

static void leave_code(Qpu *q, const Launch *launch) {
    u32 end = launch->code_address + launch->length * INSTRUCTION_BYTES;
    if (q->pc == launch->length) record_fault(q, q->pc - 1, Fault_STRAY, end);
    else record_fault(q, q->stray_index, Fault_STRAY, q->stray_address);
}

// Runs until the QPU waits, ends or has spent about this much fuel. Returns how much it spent.
static i64 run_qpu(Qpu *q, i64 allowance) {
    const Launch *launch = q->launch;
    i64 fuel = allowance, interpreted = 0;
    while (fuel > 0 && !q->ended && !q->fault) {
        if (q->pc >= launch->length) {
            leave_code(q, launch);
            break;
        }
        Translation translation = launch->translations ? launch->translations[q->pc] : 0;
        if (translation && !(q->jumps[0] | q->jumps[1] | q->jumps[2])) {
            i64 before = fuel;
            if ((fuel = translation(q, fuel)) != before) continue;
        }
        if (!interpret(q, launch)) break;
        fuel--;
        interpreted++;
    }
    q->executed += allowance - fuel;
    q->interpreted += interpreted;
    return allowance - fuel;
}
