// Every access to device memory, each checked against the dispatch's regions.

typedef u32 loose_vec VECTOR(LANES) __attribute__((aligned(1), may_alias));
typedef u32 loose_word __attribute__((aligned(1), may_alias));

typedef struct {
    u32 address, size, writable;
} Region;

typedef struct {
    const Region *regions;
    u32 count, buffers;
    Range ram;
} Regions;

INLINE const Reach *reach_of(const Qpu *q, u32 index) {
    u32 claim = q->claims[index];
    if (UNLIKELY(claim == OF_CALLER)) {
        u32 link = q->slots[LINK_REGISTER][0] - q->code_address;
        u32 call = link / INSTRUCTION_BYTES - 1 - DELAY_SLOTS;
        claim = call < q->launch->code.length ? q->claims[call] % OF_CALLER : 0;
    }
    return &q->reaches[claim];
}

// Adds [start, end) to a window, joined with each range that it touches.
static void widen(Window *window, u64 start, u64 end) {
    for (u32 i = window->count; i--;) {
        Range range = window->ranges[i];
        u64 range_end = (u64)range.start + range.size;
        if (range.start > end || range_end < start) continue;
        start = MIN(start, (u64)range.start);
        end = MAX(end, range_end);
        window->ranges[i] = window->ranges[--window->count];
    }
    window->ranges[window->count++] = (Range){start, end - start};
}

// Whatever a region claims, a window lies inside the RAM.
__attribute__((minsize))
static void open_window(Window *window, const Regions *all, u32 reach, u32 granule, bool to_write) {
    Range ram = all->ram;
    for (u32 i = 0; i < all->count; i++) {
        const Region *region = &all->regions[i];
        if (!(reach >> (i < MIN(all->buffers, (u32)OWN_BIT) ? i : OWN_BIT) & 1)) continue;
        u64 start = MAX(region->address / granule * granule, ram.start);
        u64 end = ((u64)region->address + region->size + granule - 1) / granule * granule;
        end = MIN(end, (u64)ram.start + ram.size);
        if (region->size && start < end && (region->writable || !to_write))
            widen(window, start, end);
    }
}

// Returns how many bytes from this address on lie in the window, and leaves a hint of where.
__attribute__((noinline)) static u32 search(const Window *window, u32 address, u8 *hint) {
    for (u32 i = 0; i < window->count; i++) {
        u32 offset = address - window->ranges[i].start;
        if (offset < window->ranges[i].size) return *hint = i, window->ranges[i].size - offset;
    }
    return 0;
}

// Instructions share hints, so one may name a range that this window has joined with another or
// never used. Those lie inside the window too, or are empty.
INLINE Range hinted(Qpu *q, u32 index, const Window *window) {
    return window->ranges[q->hints[index % HINTS]];
}

INLINE bool contains(Range range, u32 address, u32 size) {
    return (u64)(address - range.start) + size <= range.size;
}

INLINE bool holds(Qpu *q, u32 index, const Window *window, u32 address, u32 size) {
    return !UNLIKELY(!contains(hinted(q, index, window), address, size)) ||
           search(window, address, &q->hints[index % HINTS]) >= size;
}

__attribute__((noinline, cold))
static void check(Qpu *q, u32 index, u32 fault, const Window *window, u32 address, u32 size) {
    u32 left = search(window, address, &q->hints[index % HINTS]);
    if (left < size) fail(q, index, fault, address + left);
}

static u32 next_uniform(Qpu *q, u32 index) {
    u32 address = q->uniforms;
    q->uniforms += 4;
    if (address % 4) return fail(q, index, Fault_UNIFORMS_ALIGNMENT, address), 0;
    if (!holds(q, index, &q->reaches->words, address, 4))
        return fail(q, index, Fault_UNIFORM_READ, address), 0;
    return *(loose_word *)(q->launch->memory + address);
}

// QPUs take turns, so each walks through memory in strides that the host fails to foresee.
// Returns how far ahead of this address the instruction will soon be.
INLINE u32 lookahead(Qpu *q, u32 index, u32 address) {
    u32 stride = address - q->last_misses[index % HINTS];
    q->last_misses[index % HINTS] = address;
    return 4 * stride;
}

INLINE void prefetch_row(Qpu *q, u32 index, u32 address) {
    const u8 *ahead = q->launch->memory + (address + lookahead(q, index, address));
    __builtin_prefetch(ahead);
    __builtin_prefetch(ahead + ROW_BYTES - 1);
}

// A bit for lane 0, and for each lane whose cache line is not that of the lane before.
INLINE u32 lines_touched(vec at) {
    vec line = at / LINE_BYTES;
    return lane_bits(line != rotate(line, 1)) | 1;
}

INLINE u32 lanes_outside(Range range, vec at) { return lane_bits(at - range.start >= range.size); }

// The lanes may lie in several ranges, as when the idle ones load from elsewhere.
INLINE bool all_allowed(Qpu *q, u32 index, const Window *window, vec at) {
    u32 outside = lanes_outside(hinted(q, index, window), at);
#pragma nounroll
    for (u32 i = 0; outside && i < window->count; i++) {
        u32 lanes = lanes_outside(window->ranges[i], at);
        if (!(lanes & 1)) q->hints[index % HINTS] = i;
        outside &= lanes;
    }
    if (outside) fail(q, index, Fault_TMU_LOAD, at[__builtin_ctz(outside)]);
    return !outside;
}

INLINE ivec misaligned(const Reach *reach, vec addresses) {
    return (ivec)(addresses & 3) > (i32)reach->last_offset;
}

__attribute__((noinline))
static void gather(Qpu *q, u32 index, const Reach *reach, vec *result, vec addresses) {
    vec at = addresses & ~3u;
    if (!all_allowed(q, index, &reach->words, at)) return;
    u32 bad = lane_bits(misaligned(reach, addresses));
    if (UNLIKELY(bad)) return fail(q, index, Fault_TMU_ALIGNMENT, addresses[__builtin_ctz(bad)]);
    const u8 *memory = q->launch->memory;
    vec stored = at, words;
    volatile u32 *lanes = (u32 *)&stored;  // cheaper to read back than to take apart
#pragma unroll
    for (u32 lane = 0; lane < LANES; lane++) words[lane] = *(loose_word *)(memory + lanes[lane]);
    *result = words;
    u32 lines = lines_touched(at);
    if (!count_lines(q, index, at[0], __builtin_popcount(lines))) return;
    for (u32 ahead = lookahead(q, index, at[0]); lines; lines &= lines - 1)
        __builtin_prefetch(memory + (lanes[__builtin_ctz(lines)] + ahead));
}

// Most loads are of one word, or lie within a row from the first lane's.
static void request_load(Qpu *q, u32 index, u32 tmu, vec addresses) {
    u32 count = q->tmu_requests[tmu]++;
    if (UNLIKELY(count - q->tmu_pops[tmu] >= TMU_SLOTS)) return fail(q, index, Fault_TMU_FULL, 0);
    vec at = addresses & ~3u, *result = &q->tmu[tmu][count % TMU_SLOTS];
    const Reach *reach = reach_of(q, index);
    ivec bad = misaligned(reach, addresses);
    Range range = hinted(q, index, &reach->words);
    u32 first = at[0], lines = 1;
    const u8 *start = q->launch->memory + first;
    if (!lane_bits((at != first) | bad) && contains(range, first, 4)) {
        *result = *(loose_word *)start;
    } else if (!lane_bits((at - first >= ROW_BYTES) | bad) && contains(range, first, ROW_BYTES)) {
        *result = permute(*(loose_vec *)start, (at - first) / 4);
        lines = __builtin_popcount(lines_touched(at));
    } else {
        return gather(q, index, reach, result, addresses);
    }
    if (count_lines(q, index, first, lines)) prefetch_row(q, index, first);
}

// One vector of any size and direction, between the VPM and q->transfer.
static void vpm_move(Qpu *q, u32 index, u32 setup, bool write) {
    u32 size = FIELD(setup, 8, 2), part_bits = 2 - size;
    if (size == 3) return fail(q, index, Fault_BAD_SETUP, setup);
    u32 place = FIELD(setup, 0, 8) >> part_bits & 63, part = FIELD(setup, 0, part_bits);
    bool laned = FIELD(setup, 10, 1), horizontal = FIELD(setup, 11, 1);
    u32 row = horizontal ? place : place & 48, column = horizontal ? 0 : place % 16;
    u8 *first = q->vpm + row * ROW_BYTES + column * 4;
    u32 *lanes = (u32 *)&q->transfer;
    if (size == 0 && horizontal && !laned) {
        typedef u8 narrowed VECTOR(LANES);
        narrowed *items = (narrowed *)first + part;
        if (write) *items = __builtin_convertvector(q->transfer, narrowed);
        else q->transfer = __builtin_convertvector(*items, vec);
        return;
    }
#pragma nounroll
    for (u32 lane = 0; lane < LANES; lane++) {
        u32 byte = laned ? 4 * lane + (part << size) : (part * LANES + lane) << size;
        u8 *item = first + (horizontal ? byte : byte / 4 * ROW_BYTES + byte % 4);
        if (!write) lanes[lane] = size == 2 ? *(u32 *)item : size ? *(u16 *)item : *item;
        else if (size == 2) *(u32 *)item = lanes[lane];
        else if (size == 1) *(u16 *)item = lanes[lane];
        else *item = lanes[lane];
    }
}

// A rectangle of memory. Each of its rows runs across or down the VPM from (y, x), which then
// takes a step.
typedef struct {
    u32 rows, items, width_mode, pitch;
    u32 y, x, y_step, x_step;
    bool vertical;
} Block;

INLINE u32 item_bytes(u32 width_mode) { return width_mode == 0 ? 4 : width_mode < 4 ? 2 : 1; }

INLINE void copy(u8 *to, const u8 *from, u32 size) {
    if (size == ROW_BYTES) *(loose_vec *)to = *(const loose_vec *)from;
    else if (size == 4) *(loose_word *)to = *(const loose_word *)from;
    else __builtin_memcpy(to, from, size);
}

INLINE void transfer(Qpu *q, u32 index, Block b, u32 address, bool store) {
    u32 item = item_bytes(b.width_mode), size = b.items * item;
    u32 skipped = b.width_mode * item % 4, last_word = (skipped + size - 1) / 4;
    if (b.width_mode == 1 || (b.vertical && item < 4))
        return fail(q, index, Fault_DMA_SHAPE, 0);
    if (b.y + (b.rows - 1) * b.y_step + (b.vertical ? last_word : 0) >= VPM_ROWS ||
        b.x + (b.rows - 1) * b.x_step + (b.vertical ? 0 : last_word) >= LANES)
        return fail(q, index, Fault_DMA_OVERHANG, 0);
    if ((address | b.pitch) & (item - 1))
        return fail(q, index, Fault_DMA_ALIGNMENT, address);

    const Reach *reach = reach_of(q, index);
    const Window *window = store ? &reach->stores : &reach->lines;
    if (UNLIKELY(!holds(q, index, window, address, (b.rows - 1) * b.pitch + size))) {
#pragma nounroll
        for (u32 row = 0; row < b.rows; row++)
            check(q, index, store ? Fault_DMA_STORE : Fault_DMA_LOAD, window,
                  address + row * b.pitch, size);
    }
    if (q->fault) return;
    prefetch_row(q, index, address);
    q->tallies[index].rows += b.rows;
    q->tallies[index].volume += b.rows * size;

    u8 *vpm = q->vpm + b.y * ROW_BYTES + b.x * 4 + skipped;
#pragma nounroll
    for (u32 row = 0; row < b.rows; row++) {
        u8 *memory = q->launch->memory + address;
        if (!b.vertical) {
            copy(store ? memory : vpm, store ? vpm : memory, size);
        } else {
#pragma clang loop unroll(disable) vectorize(disable)
            for (u32 word = 0; word < b.items; word++) {
                u8 *cell = vpm + word * ROW_BYTES;
                copy(store ? memory + 4 * word : cell, store ? cell : memory + 4 * word, 4);
            }
        }
        address += b.pitch;
        vpm += b.y_step * ROW_BYTES + b.x_step * 4;
    }
}

static void dma_load(Qpu *q, u32 index, u32 address) {
    u32 setup = q->load_setup, pitch_code = FIELD(setup, 24, 4);
    Block block = {
        .rows = COUNT(setup, 16, 4), .items = COUNT(setup, 20, 4),
        .width_mode = FIELD(setup, 28, 3), .vertical = FIELD(setup, 11, 1),
        .y = FIELD(setup, 4, 6), .x = FIELD(setup, 0, 4), .y_step = COUNT(setup, 12, 4),
    };
    if (block.rows > 1) {
        if (block.width_mode) return fail(q, index, Fault_DMA_SHAPE, 0);
        block.pitch = pitch_code ? 8 << pitch_code : FIELD(q->load_pitch, 0, 14);
    }
    transfer(q, index, block, address, false);
}

static void dma_store(Qpu *q, u32 index, u32 address) {
    u32 setup = q->write_setups[STORE_SHAPE], horizontal = FIELD(setup, 14, 1);
    Block block = {
        .rows = COUNT(setup, 23, 7), .items = COUNT(setup, 16, 7),
        .width_mode = FIELD(setup, 0, 3), .vertical = !horizontal,
        .y = FIELD(setup, 7, 7), .x = FIELD(setup, 3, 4),
        .y_step = horizontal, .x_step = !horizontal,
    };
    u32 gap = block.rows > 1 ? q->write_setups[STORE_GAP] : 0;
    if (FIELD(setup, 15, 1) || FIELD(gap, 16, 1)) return fail(q, index, Fault_DMA_SHAPE, 0);
    block.pitch = block.items * item_bytes(block.width_mode) + FIELD(gap, 0, 16);
    transfer(q, index, block, address, true);
}
