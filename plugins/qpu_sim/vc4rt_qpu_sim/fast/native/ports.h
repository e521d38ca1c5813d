// Reads and writes of the addresses above the register files.

INLINE bool acquire_mutex(Qpu *q) {
    if (q->holds_mutex || (q->real_mutex && !q->services.take_mutex(q->launch))) return false;
    return q->holds_mutex = true;
}

INLINE void release_mutex(Qpu *q, u32 index) {
    if (!q->holds_mutex) return fail(q, index, Fault_MUTEX_NOT_HELD);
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

// A second read setup waits behind the first.
INLINE void set_up_vpm_read(Qpu *q, u32 setup) {
    u32 place = q->vpm_reads_left[0] != 0;
    q->vpm_reads[place] = setup;
    q->vpm_reads_left[place] = COUNT(setup, 20, 4);
}

INLINE vec read_vpm(Qpu *q, u32 index) {
    u32 setup = q->vpm_reads[0];
    if (!q->vpm_reads_left[0]) fail(q, index, Fault_VPM_NOT_SET_UP);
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
    u32 setup = q->vpm_write;
    q->vpm_write = next_vector(setup);
    if (is_word_row(setup)) {
        *vpm_row(q, setup) = value;
    } else {
        q->transfer = value;
        q->services.vpm_move(q, index, setup, true);
    }
}

INLINE void set_up(Qpu *q, u32 index, u32 file, u32 setup) {
    u32 kind = setup >> 30;
    if (kind == 1) return fail(q, index, Fault_BAD_SETUP);
    if (file == FILE_B) {
        if (kind == 0) q->vpm_write = setup;
        else if (kind == 2) q->store_setup = setup;
        else q->store_gap = setup;
    } else {
        if (kind == 0) set_up_vpm_read(q, setup);
        else if (setup >> 28 == 9) q->load_pitch = setup;
        else q->load_setup = setup;
    }
}

// See vc4rt.qpu.activity.
INLINE void count_lines(Qpu *q, u32 index, u32 first_address, u32 lines) {
    u32 line = first_address / LINE_BYTES, *recent = &q->recent_lines[line % RECENT_LINES];
    q->tallies[index].rows += lines;
    q->tallies[index].volume += *recent != line ? lines : 0;
    *recent = line;
}

INLINE void request_load(Qpu *q, u32 index, u32 unit, vec addresses) {
    u32 count = q->tmu_requests[unit]++;
    if (count - q->tmu_pops[unit] >= TMU_SLOTS) fail(q, index, Fault_TMU_FULL);
    vec *slot = &q->tmu[unit][count % TMU_SLOTS];
    *slot = addresses;
    q->services.gather(q, index, slot);
}

INLINE bool load_is_ready(Qpu *q, u32 unit) { return q->tmu_requests[unit] != q->tmu_pops[unit]; }

INLINE vec pop_load(Qpu *q, u32 unit) { return q->tmu[unit][q->tmu_pops[unit]++ % TMU_SLOTS]; }

// A transfer is over as soon as it starts, so nothing is ever busy.
BULKY vec read_port(Qpu *q, u32 index, u32 file, u32 address) {
    switch (address) {
    case Read_UNIFORM: return q->services.next_uniform(q, index);
    case Read_NUMBER: return file == FILE_A ? LANE_NUMBERS : q->number;
    case Read_VPM: return read_vpm(q, index);
    case Read_DMA_BUSY:
    case Read_DMA_WAIT:
    case Read_MUTEX: return 0;
    default: fail(q, index, Fault_ILLEGAL); return 0;
    }
}

BULKY void write_port(Qpu *q, u32 index, u32 file, u32 address, vec value) {
    switch (address) {
    case Write_TMU_NOSWAP:
    case Write_HOST_INTERRUPT: break;
    case Write_UNIFORMS_ADDRESS: count_lines(q, index, q->uniforms = value[0], 1); break;
    case Write_VPM: write_vpm(q, index, value); break;
    case Write_VPM_SETUP: set_up(q, index, file, value[0]); break;
    case Write_DMA_ADDRESS:
        (file == FILE_A ? q->services.dma_load : q->services.dma_store)(q, index, value[0]);
        break;
    case Write_MUTEX: release_mutex(q, index); break;
    case Write_SFU_RECIP:
    case Write_SFU_RSQRT:
    case Write_SFU_EXP2:
    case Write_SFU_LOG2: q->accumulators[4] = special_function(address, value); break;
    case Write_TMU0_S:
    case Write_TMU1_S: request_load(q, index, address == Write_TMU1_S, value); break;
    default: fail(q, index, Fault_ILLEGAL);
    }
}
