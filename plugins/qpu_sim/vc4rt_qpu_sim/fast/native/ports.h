// The quick parts of what a QPU does through its I/O addresses. memory.c has the rest.

INLINE bool acquire_mutex(Qpu *q) {
    if (q->holds_mutex || (q->real_mutex && !q->services.take_mutex(q->launch))) return false;
    return q->holds_mutex = true;
}

INLINE void release_mutex(Qpu *q, u32 index) {
    if (UNLIKELY(!q->holds_mutex)) return fail(q, index, Fault_MUTEX_NOT_HELD, 0);
    q->holds_mutex = false;
    if (q->real_mutex) {
        q->mutex_turns++;
        __atomic_store_n(&q->launch->mutex, 0, __ATOMIC_RELEASE);
    }
}

INLINE bool is_word_row(u32 setup) { return (setup & 0xB00) == 0xA00; }

INLINE vec *vpm_row(Qpu *q, u32 setup) { return (vec *)q->vpm + setup % VPM_ROWS; }

INLINE u32 next_vector(u32 setup) {
    u32 stride = COUNT(setup, 12, 6);
    return (setup & ~0xFFu) | ((setup + stride) & 0xFF);
}

INLINE vec read_vpm(Qpu *q, u32 index) {
    u32 setup = q->vpm_reads[0];
    if (UNLIKELY(!q->vpm_reads_left[0])) fail(q, index, Fault_VPM_NOT_SET_UP, 0);
    q->vpm_reads[0] = next_vector(setup);
    if (!--q->vpm_reads_left[0]) {
        q->vpm_reads[0] = q->vpm_reads[1];
        q->vpm_reads_left[0] = q->vpm_reads_left[1];
        q->vpm_reads_left[1] = 0;
    }
    if (is_word_row(setup)) return *vpm_row(q, setup);
    q->services.vpm_move(q, index, setup, false);
    return q->transfer;
}

INLINE void write_vpm(Qpu *q, u32 index, vec value) {
    u32 setup = q->write_setups[VPM_WRITE];
    q->write_setups[VPM_WRITE] = next_vector(setup);
    if (is_word_row(setup)) {
        *vpm_row(q, setup) = value;
    } else {
        q->transfer = value;
        q->services.vpm_move(q, index, setup, true);
    }
}

INLINE void set_up_writing(Qpu *q, u32 index, u32 setup) {
    u32 kind = setup >> 30;
    if (UNLIKELY(kind == 1)) fail(q, index, Fault_BAD_SETUP, 0);
    q->write_setups[kind] = setup;
}

INLINE void set_up_reading(Qpu *q, u32 index, u32 setup) {
    u32 kind = setup >> 30;
    if (UNLIKELY(kind == 1)) return fail(q, index, Fault_BAD_SETUP, 0);
    if (kind) {
        *(setup >> 28 == 9 ? &q->load_pitch : &q->load_setup) = setup;
    } else {
        u32 place = q->vpm_reads_left[0] != 0;  // a second set-up waits behind the first
        q->vpm_reads[place] = setup;
        q->vpm_reads_left[place] = COUNT(setup, 20, 4);
    }
}

// See vc4rt.qpu.activity. Returns whether the request is cold.
INLINE bool count_lines(Qpu *q, u32 index, u32 first_address, u32 lines) {
    u32 line = first_address / LINE_BYTES, *recent = &q->recent_lines[line % RECENT_LINES];
    Tally *tally = &q->tallies[index];
    tally->rows += lines;
    if (*recent == line) return false;
    tally->volume += lines;
    *recent = line;
    return true;
}

// Only the QPU itself can ask for a load, so it would wait for ever for a missing one.
INLINE vec pop_load(Qpu *q, u32 index, u32 tmu) {
    if (UNLIKELY(q->tmu_requests[tmu] == q->tmu_pops[tmu])) fail(q, index, Fault_TMU_EMPTY, tmu);
    return q->tmu[tmu][q->tmu_pops[tmu]++ % TMU_SLOTS];
}
