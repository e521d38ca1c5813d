// Loads, stores and atomics: each is held to its pointer's own object, and carries its shadow.

typedef struct {
    const Object *object;  // null if the access is refused
    u32 offset;
} Place;

// A pointer that came through global memory has lost its tag, and its address must serve.
static __attribute__((noinline)) u32 object_at(Checker *c, Item *w, u32 site, Cell pointer, u32 touch) {
    if (pointer.undefined) {
        report_unset(c, w, site, Bug_UNSET_ADDRESS, pointer);
        return 0;
    }
    u32 found = 0;
    for (u32 i = 1; i < c->launch.object_count; i++) {
        const Object *o = &c->launch.objects[i];
        bool is_inside = pointer.value - o->address < o->size;
        if (is_inside && o->size > c->launch.objects[found].size) found = i;
    }
    if (!found)
        report(c, w, (Finding){.bug = Bug_WILD_POINTER, .site = site, .touch = touch, .offset = pointer.value});
    return found;
}

INLINE Place locate(
    Checker *c, Item *w, u32 site, Cell pointer, u64 further, u64 size, u32 alignment, u32 touch) {
    u32 tag = pointer.tag;
    if (UNLIKELY(pointer.undefined || !tag) && !(tag = object_at(c, w, site, pointer, touch)))
        return (Place){};
    const Object *o = &c->launch.objects[tag];
    u64 start = pointer.value - o->address, offset = start + further;
    bool is_inside = offset <= o->size && size <= o->size - offset;
    bool is_allowed = (touch == Touch_WRITE || o->readable) && (touch == Touch_READ || o->writable);
    if (UNLIKELY(!is_inside || !is_allowed || start & (alignment - 1))) {
        u32 bug = !is_inside ? Bug_OUT_OF_BOUNDS : !is_allowed ? Bug_FORBIDDEN : Bug_MISALIGNED;
        report(c, w, (Finding){
            .bug = bug, .site = site, .object = tag, .touch = touch, .size = size,
            .offset = bug == Bug_MISALIGNED ? start : offset, .detail = alignment,
        });
        if (!is_inside || o->space == Space_CONSTANT) return (Place){};
    }
    return (Place){o, offset};
}

INLINE u64 get(const u8 *bytes, u32 size) {
    return size == 4 ? *(u32 *)bytes : size == 1 ? *bytes : size == 2 ? *(u16 *)bytes : *(u64 *)bytes;
}

INLINE void put(u8 *bytes, u32 size, u64 value) {
    if (size == 4) *(u32 *)bytes = value;
    else if (size == 1) *bytes = value;
    else if (size == 2) *(u16 *)bytes = value;
    else *(u64 *)bytes = value;
}

INLINE Page *page_at(Checker *c, const Object *o, u32 at) { return &c->pages[o->region][at / PAGE_BYTES]; }

INLINE Scratch *scratch_of(Checker *c, Item *w, const Object *o) {
    return o->space == Space_LOCAL ? &c->local : &w->frame->memory;
}

static __attribute__((noinline)) u64 shadow_at(const Scratch *s, u32 at, u32 size, u32 address) {
    Cell cell = {};
    for (u32 i = size; i--;) {
        u8 state = s->states[at + i];
        if (state >= UNSET) cell.undefined |= 1 << i;
        if (state >= UNSET) cell.tag = (state == UNSET ? address + i : s->tags[at + i]) - i;
    }
    if (!cell.undefined && size >= 4 && get(s->states + at, 4) == POINTER * 0x01010101)
        cell.tag = s->tags[at];
    return cell.shadow;
}

// These two take an access that is aligned to its size, and leave no record of it.
INLINE Cell peek(Checker *c, Item *w, const Object *o, u32 offset, u32 size) {
    u32 at = o->start + offset;
    if (o->space == Space_CONSTANT) return (Cell){get(c->launch.constants + at, size)};
    if (o->space == Space_GLOBAL) {
        const u8 *copy = page_at(c, o, at)->copy;
        return (Cell){get(copy ? copy + at % PAGE_BYTES : c->launch.regions[o->region].data + at, size)};
    }
    const Scratch *s = scratch_of(c, w, o);
    Cell cell = {get(s->data + at, size)};
    if (UNLIKELY(get(s->states + at, size))) cell.shadow = shadow_at(s, at, size, o->address + offset);
    return cell;
}

static __attribute__((noinline)) bool copy_page(Checker *c, const Object *o, u32 at) {
    const Region *region = &c->launch.regions[o->region];
    u8 *copy = page_at(c, o, at)->copy = take(c, PAGE_BYTES);
    u64 start = at - at % PAGE_BYTES;
    if (copy) __builtin_memcpy(copy, region->data + start, MIN((u64)PAGE_BYTES, region->size - start));
    return copy;
}

INLINE void poke(Checker *c, Item *w, const Object *o, u32 offset, u32 size, Cell cell) {
    u32 at = o->start + offset;
    if (o->space == Space_GLOBAL) {
        Page *page = page_at(c, o, at);
        if (page->copy || copy_page(c, o, at)) put(page->copy + at % PAGE_BYTES, size, cell.value);
        return;
    }
    Scratch *s = scratch_of(c, w, o);
    put(s->data + at, size, cell.value);
    put(s->states + at, size, DEFINED);
    for (u32 i = 0; UNLIKELY(cell.shadow) && i < size; i++) {
        if (!cell.undefined) s->states[at + i] = POINTER, s->tags[at + i] = cell.tag;
        else if (cell.undefined >> i & 1) s->states[at + i] = COPIED_UNSET, s->tags[at + i] = cell.tag + i;
    }
}

INLINE void note(Checker *c, Item *w, const Object *o, u32 offset, u32 size, u32 site, u32 touch, u64 changed) {
    if (o->space > Space_GLOBAL) return;
    u32 at = o->start + offset;
    u32 since = (w->index == COPY_ENGINE ? w->fenced_at : c->fenced_since)[o->space];
    watch(c, w, page_at(c, o, at), at % PAGE_BYTES, (Access){o, offset, size, site, touch, since, changed});
}

static u32 padding_at(const Checker *c, u32 address) {
    const Setup *l = &c->launch;
    if (address - PRIVATE_BASE < l->private_bytes) return l->private_padding[address - PRIVATE_BASE];
    return address - LOCAL_BASE < l->local_bytes ? l->local_padding[address - LOCAL_BASE] : Padding_NONE;
}

// Unset bytes may reach global memory only if their padding is at least `harmless`.
static __attribute__((noinline)) void check_stored(Checker *c, Item *w, u32 site, Cell cell, u32 harmless) {
    for (u32 i = 0; i < 8; i++)
        if (cell.undefined >> i & 1 && padding_at(c, cell.tag + i) >= harmless) cell.undefined ^= 1 << i;
    if (cell.undefined) report_unset(c, w, site, Bug_UNSET_STORE, cell);
}

INLINE Cell load_aligned(Checker *c, Item *w, Place p, u32 size, u32 site) {
    note(c, w, p.object, p.offset, size, site, Touch_READ, 0);
    return peek(c, w, p.object, p.offset, size);
}

INLINE void store_aligned(Checker *c, Item *w, Place p, u32 size, u32 site, Cell cell, u32 harmless) {
    const Object *o = p.object;
    if (o->space <= Space_GLOBAL) {
        if (UNLIKELY(cell.undefined) && o->space == Space_GLOBAL) check_stored(c, w, site, cell, harmless);
        note(c, w, o, p.offset, size, site, Touch_WRITE, peek(c, w, o, p.offset, size).value ^ cell.value);
    }
    poke(c, w, o, p.offset, size, cell);
}

static __attribute__((noinline)) Cell load_bytes(Checker *c, Item *w, Place p, u32 size, u32 site) {
    Cell cell = {};
    for (u32 i = size; i--;) {
        Cell byte = load_aligned(c, w, (Place){p.object, p.offset + i}, 1, site);
        cell.value = cell.value << 8 | byte.value;
        if (byte.undefined) cell.undefined |= 1 << i, cell.tag = byte.tag - i;
    }
    return cell;
}

static __attribute__((noinline)) void store_bytes(Checker *c, Item *w, Place p, u32 size, u32 site, Cell cell) {
    for (u32 i = 0; i < size; i++) {
        Cell byte = {cell.value >> 8 * i & 0xFF};
        if (cell.undefined >> i & 1) byte.undefined = 1, byte.tag = cell.tag + i;
        store_aligned(c, w, (Place){p.object, p.offset + i}, 1, site, byte, Padding_ALWAYS);
    }
}

INLINE bool is_aligned(Place p, u32 size) { return !((size | (p.object->start + p.offset)) & (size - 1)); }

// What a refused load gives is 0, so that one bug is not reported again as others.
INLINE Cell load(Checker *c, Item *w, Place p, u32 size, u32 site) {
    if (UNLIKELY(!p.object)) return (Cell){};
    if (UNLIKELY(!is_aligned(p, size))) return load_bytes(c, w, p, size, site);
    return size == 4 ? load_aligned(c, w, p, 4, site) : load_aligned(c, w, p, size, site);
}

INLINE void store(Checker *c, Item *w, Place p, u32 size, u32 site, Cell cell) {
    if (UNLIKELY(!p.object)) return;
    if (UNLIKELY(!is_aligned(p, size))) store_bytes(c, w, p, size, site, cell);
    else store_aligned(c, w, p, size, site, cell, Padding_ALWAYS);
}

// The two may overlap. Without a source, each byte is `filler`.
static void move(Checker *c, Item *w, Place to, Place from, u32 size, u32 site, Cell filler) {
    u32 there = to.object->address + to.offset, here = from.object ? from.object->address + from.offset : there;
    u32 step = (there | here | size) % 4 ? 1 : 4;
    filler.value = (filler.value & 0xFF) * (step == 4 ? 0x01010101 : 1);
    for (u32 done = 0; done < size; done += step) {
        u32 i = there > here && there - here < size ? size - step - done : done;
        Place source = {from.object, from.offset + i};
        Cell cell = from.object ? load(c, w, source, step, site) : filler;
        Place target = {to.object, to.offset + i};
        if (is_aligned(target, step)) store_aligned(c, w, target, step, site, cell, Padding_IN_UNION);
        else store_bytes(c, w, target, step, site, cell);
    }
}

static void poison(Scratch *s, u32 at, u32 size) {
    __builtin_memset(s->data + at, 0, size);
    __builtin_memset(s->states + at, UNSET, size);
}

static u32 combine(u32 operation, u32 old, u32 operand) {
    switch (operation) {
    case Atomic_ADD: return old + operand;
    case Atomic_SUB: return old - operand;
    case Atomic_MIN: return MIN((i32)old, (i32)operand);
    case Atomic_MAX: return MAX((i32)old, (i32)operand);
    case Atomic_UMIN: return MIN(old, operand);
    case Atomic_UMAX: return MAX(old, operand);
    case Atomic_AND: return old & operand;
    case Atomic_OR: return old | operand;
    case Atomic_XOR: return old ^ operand;
    default: return operand;
    }
}

static Cell atomic(Checker *c, Item *w, u32 site, u32 operation, Cell pointer, Cell operand, Cell expected) {
    Place p = locate(c, w, site, pointer, 0, 4, 4, Touch_ATOMIC_WRITE);
    if (!p.object || !is_aligned(p, 4)) return (Cell){};
    const Object *o = p.object;
    Cell old = peek(c, w, o, p.offset, 4), result = {combine(operation, old.value, operand.value)};
    bool compares = operation == Atomic_CMPXCHG;
    if (compares && (old.undefined || expected.undefined))
        report_unset(c, w, site, Bug_UNSET_BRANCH, old.undefined ? old : expected);
    bool writes = !compares || old.value == (u32)expected.value;
    note(c, w, o, p.offset, 4, site, writes ? Touch_ATOMIC_WRITE : Touch_ATOMIC_READ, 0);
    if (o->space <= Space_GLOBAL) synchronise(c, w, page_at(c, o, o->start + p.offset), writes);
    if (!writes) return old;
    if (operand.undefined) result.shadow = operand.shadow;
    else if (old.undefined && !compares && operation != Atomic_XCHG) result.shadow = old.shadow;
    if (result.undefined && o->space == Space_GLOBAL) report_unset(c, w, site, Bug_UNSET_STORE, result);
    poke(c, w, o, p.offset, 4, result);
    return old;
}
