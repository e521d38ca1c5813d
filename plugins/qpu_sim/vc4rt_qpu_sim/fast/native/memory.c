// Every access to device memory, each checked against the dispatch's regions.

typedef u32 loose_vec VECTOR(LANES) __attribute__((aligned(1), may_alias));
typedef u32 loose_word __attribute__((aligned(1), may_alias));

typedef struct {
    u32 address, size, writable;
} Region;

static void record_fault(Qpu *q, u32 index, u32 fault, u32 detail) {
    if (q->fault) return;
    q->fault = fault;
    q->fault_index = index;
    q->fault_detail = detail;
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
static void open_window(Window *window, const Region *regions, u32 count, u32 granule,
                        bool to_write, Range ram) {
    for (const Region *region = regions; region < regions + count; region++) {
        u64 start = MAX(region->address / granule * granule, ram.start);
        u64 end = ((u64)region->address + region->size + granule - 1) / granule * granule;
        end = MIN(end, (u64)ram.start + ram.size);
        if (region->size && start < end && (region->writable || !to_write))
            widen(window, start, end);
    }
}

// How many bytes from this address on lie in the window.
INLINE u32 room(const Window *window, u32 address) {
    for (const Range *range = window->ranges; range < window->ranges + window->count; range++) {
        u32 offset = address - range->start;
        if (offset < range->size) return range->size - offset;
    }
    return 0;
}

INLINE bool allowed(Qpu *q, u32 index, u32 fault, const Window *window, u32 address, u32 size) {
    u32 left = room(window, address);
    if (left < size) record_fault(q, index, fault, address + left);
    return left >= size;
}

static u32 next_uniform(Qpu *q, u32 index) {
    u32 address = q->uniforms;
    q->uniforms += 4;
    if (address % 4) return record_fault(q, index, Fault_UNIFORMS_ALIGNMENT, address), 0;
    if (!allowed(q, index, Fault_UNIFORM_READ, &q->launch->words, address, 4)) return 0;
    return *(loose_word *)(q->launch->memory + address);
}

// Replaces each address in the slot with the word there.
static void gather(Qpu *q, u32 index, vec *slot) {
    const Window *window = &q->launch->words;
    const u8 *memory = q->launch->memory;
    vec at = *slot & ~3u;
    u32 first = at[0];
    if (!lane_bits(at != first)) {
        if (!allowed(q, index, Fault_TMU_LOAD, window, first, 4)) return;
        *slot = *(loose_word *)(memory + first);
        return count_lines(q, index, first, 1);
    }
    if (!lane_bits(at != first + 4 * LANE_NUMBERS)) {
        if (!allowed(q, index, Fault_TMU_LOAD, window, first, ROW_BYTES)) return;
        *slot = *(loose_vec *)(memory + first);
        return count_lines(q, index, first, 1 + (first % LINE_BYTES != 0));
    }
    u32 lowest = __builtin_reduce_min(at), left = room(window, lowest);
    u32 *lanes = (u32 *)slot;
    if (left < 4 || lane_bits(at - lowest > left - 4)) {
#pragma nounroll
        for (u32 lane = 0; lane < LANES; lane++)
            if (!allowed(q, index, Fault_TMU_LOAD, window, lanes[lane] & ~3u, 4)) return;
    }
    vec words;
#pragma unroll
    for (u32 lane = 0; lane < LANES; lane++)
        words[lane] = *(loose_word *)(memory + (((volatile u32 *)lanes)[lane] & ~3u));
    *slot = words;
    vec line = at / LINE_BYTES;
    count_lines(q, index, first, __builtin_popcount(lane_bits(line != rotate(line, 1)) | 1));
}

// One vector of any size and direction, between the VPM and q->transfer.
static void vpm_move(Qpu *q, u32 index, u32 setup, bool write) {
    u32 size = FIELD(setup, 8, 2), part_bits = 2 - size;
    if (size == 3) return record_fault(q, index, Fault_BAD_SETUP, setup);
    u32 place = FIELD(setup, 0, 8) >> part_bits & 63, part = FIELD(setup, 0, part_bits);
    bool laned = FIELD(setup, 10, 1), horizontal = FIELD(setup, 11, 1);
    u8 *first = q->vpm + (horizontal ? place * ROW_BYTES : (place & 48) * ROW_BYTES + place % 16 * 4);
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
        return record_fault(q, index, Fault_DMA_SHAPE, 0);
    if (b.y + (b.rows - 1) * b.y_step + (b.vertical ? last_word : 0) >= VPM_ROWS ||
        b.x + (b.rows - 1) * b.x_step + (b.vertical ? 0 : last_word) >= LANES)
        return record_fault(q, index, Fault_DMA_OVERHANG, 0);
    if ((address | b.pitch) & (item - 1))
        return record_fault(q, index, Fault_DMA_ALIGNMENT, address);

    const Window *window = store ? &q->launch->stores : &q->launch->lines;
    if (room(window, address) < (b.rows - 1) * b.pitch + size) {
#pragma nounroll
        for (u32 row = 0; row < b.rows; row++)
            allowed(q, index, store ? Fault_DMA_STORE : Fault_DMA_LOAD, window,
                    address + row * b.pitch, size);
    }
    if (q->fault) return;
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
        if (block.width_mode) return record_fault(q, index, Fault_DMA_SHAPE, 0);
        block.pitch = pitch_code ? 8 << pitch_code : FIELD(q->load_pitch, 0, 14);
    }
    transfer(q, index, block, address, false);
}

static void dma_store(Qpu *q, u32 index, u32 address) {
    u32 setup = q->store_setup, horizontal = FIELD(setup, 14, 1);
    Block block = {
        .rows = COUNT(setup, 23, 7), .items = COUNT(setup, 16, 7),
        .width_mode = FIELD(setup, 0, 3), .vertical = !horizontal,
        .y = FIELD(setup, 7, 7), .x = FIELD(setup, 3, 4),
        .y_step = horizontal, .x_step = !horizontal,
    };
    u32 gap = block.rows > 1 ? q->store_gap : 0;
    if (FIELD(setup, 15, 1) || FIELD(gap, 16, 1)) return record_fault(q, index, Fault_DMA_SHAPE, 0);
    block.pitch = block.items * item_bytes(block.width_mode) + FIELD(gap, 0, 16);
    transfer(q, index, block, address, true);
}
