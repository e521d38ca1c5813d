// Finds accesses to shared memory that nothing orders, whichever of them happened to run first.
//
// Groups run one after another. So of all the earlier accesses to a byte, it is enough to keep one
// from another group if there is any, and else those of two different work-items.

#define PLANES_OF(touch) (3 << 2 * (touch))
static const u8 CONFLICTS[] = {
    [Touch_READ] = PLANES_OF(Touch_WRITE) | PLANES_OF(Touch_ATOMIC_WRITE),
    [Touch_WRITE] = 0xFF,
    [Touch_ATOMIC_READ] = PLANES_OF(Touch_WRITE),
    [Touch_ATOMIC_WRITE] = PLANES_OF(Touch_READ) | PLANES_OF(Touch_WRITE),
};

enum { RELEASES_SEARCHED = 4096 };

static u64 group_of(const Checker *c, u32 epoch) {
    if (epoch >= c->group_epoch) return c->group;
    u32 low = 0, high = c->starts.count;
    while (high - low > 1) *(c->starts.at[(low + high) / 2].epoch <= epoch ? &low : &high) = (low + high) / 2;
    u64 group = c->starts.at[low].group + (epoch - c->starts.at[low].epoch);
    return high < c->starts.count ? MIN(group, c->starts.at[high].group - 1) : group;
}

// Whether a release up to the epoch `latest` covers the access.
static bool is_released(const Checker *c, Record record, u32 space, u32 latest) {
    u32 low = 0, high = c->releases.count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (c->releases.at[middle].epoch <= record.epoch) low = middle + 1;
        else high = middle;
    }
    u64 group = group_of(c, record.epoch);
    for (u32 i = low; i < MIN(c->releases.count, low + RELEASES_SEARCHED); i++) {
        const Release *r = &c->releases.at[i];
        if (r->group != group || r->epoch > latest) break;
        if (record.epoch < (r->item == record.item ? r->until : r->group_until)[space]) return true;
    }
    return false;
}

INLINE bool is_concurrent(const Checker *c, const Item *w, Record record, u32 space, u32 since) {
    if (record.epoch < c->group_epoch) return record.epoch && space == Space_GLOBAL;
    // A copy runs as it is awaited, so all that comes later in its group follows it.
    return record.epoch >= since && record.item != w->index && record.item != COPY_ENGINE;
}

INLINE u64 plane_bytes(const Page *page) {
    return sizeof(Record) * (page->bytewise ? PAGE_BYTES : PAGE_BYTES / 4);
}

static __attribute__((noinline)) bool add_plane(Checker *c, Page *page, u32 plane) {
    if (!(page->planes[plane] = take(c, plane_bytes(page)))) return false;
    page->present |= 1 << plane;
    return true;
}

static __attribute__((noinline)) void split_words(Checker *c, Page *page) {
    u64 size = plane_bytes(page);
    page->bytewise = true, page->present = 0;
    for (u32 plane = 0; plane < PLANES; plane++) {
        Record *words = page->planes[plane];
        if (words && add_plane(c, page, plane))
            for (u32 i = 0; i < PAGE_BYTES; i++) page->planes[plane][i] = words[i / 4];
        give_back(c, words, size);
    }
}

typedef struct {
    const Object *object;
    u32 offset, size, site, touch;
    u32 since;    // the epoch after the last barrier that orders it
    u64 changed;  // the bits that a store changes
} Access;

static __attribute__((noinline)) void report_race(
    Checker *c, Item *w, const Access *access, Record other, u32 plane, u32 byte) {
    if (w->acquired_at && is_released(c, other, access->object->space, w->acquired_at)) return;
    report(c, w, (Finding){
        .bug = Bug_RACE, .site = access->site, .touch = access->touch, .size = access->size,
        .object = access->object - c->launch.objects, .offset = access->offset + byte,
        .other_site = other.site, .other_item = other.item, .other_touch = plane / 2,
        .other_group = group_of(c, other.epoch),
        .detail = other.epoch < c->barrier_epoch,  // a barrier lies between, without the flag
    });
}

// The access is aligned to its size, and so lies within one page.
INLINE void watch(Checker *c, Item *w, Page *page, u32 at, Access access) {
    if (UNLIKELY(access.size < 4 && !page->bytewise)) split_words(c, page);
    u32 space = access.object->space, step = page->bytewise ? 1 : 4, own = 2 * access.touch;
    if (UNLIKELY(!page->planes[own]) && !add_plane(c, page, own)) return;
    Record mine = {access.site, w->index, w->epoch};
    for (u32 byte = 0, index = page->bytewise ? at : at / 4; byte < access.size; byte += step, index++) {
        u32 rivals = page->present & CONFLICTS[access.touch];
        bool is_same = !(access.changed >> 8 * byte & (page->bytewise ? 0xFF : 0xFFFFFFFF));
        if (access.touch == Touch_WRITE && is_same) rivals &= ~PLANES_OF(Touch_WRITE);
        for (; rivals; rivals &= rivals - 1) {
            u32 plane = __builtin_ctz(rivals);
            Record other = page->planes[plane][index];
            if (UNLIKELY(is_concurrent(c, w, other, space, access.since))) {
                Access copy = access;  // which lets `access` itself stay in registers
                report_race(c, w, &copy, other, plane, byte);
            }
        }
        Record *first = &page->planes[own][index];
        if (!is_concurrent(c, w, *first, space, access.since) ||
            (UNLIKELY(c->releases.count) && is_released(c, *first, space, c->epoch)))
            *first = mine;
        else if (first->epoch >= c->group_epoch && (page->planes[own + 1] || add_plane(c, page, own + 1)))
            page->planes[own + 1][index] = mine;
    }
}

static u32 new_epoch(Checker *c) {
    if (c->epoch == ~0u) c->progress = Progress_TOO_LARGE;
    else c->epoch++;
    return c->epoch;
}

static void fence(Checker *c, Item *w, u32 flags) {
    w->epoch = new_epoch(c), w->has_fenced = true;
    if (flags & 1) w->fenced_at[Space_LOCAL] = w->epoch;
    if (flags & ~1u) w->fenced_at[Space_GLOBAL] = w->epoch;
}

// An atomic acquires what was released through its page, and after a fence it releases too.
INLINE void synchronise(Checker *c, Item *w, Page *page, bool writes) {
    if (page->released) w->acquired_at = c->epoch;
    if (!writes || !w->has_fenced) return;
    w->has_fenced = false, page->released = true;
    Release release = {c->group, new_epoch(c), w->index};
    for (u32 space = 0; space < 2; space++) {
        release.group_until[space] = w->fenced_at[space] ? c->fenced_since[space] : 0;
        release.until[space] = w->fenced_at[space];
    }
    APPEND(c, c->releases, release);
}

// Writes the starts and ends of the runs of bytes that were so touched, if `runs` is given.
EXPORT u64 vc4rt_footprint(const Checker *c, u32 region, u32 touch, i64 *runs) {
    u64 count = 0, end = ~0ull;
    for (u64 start = 0; start < c->launch.regions[region].size; start += PAGE_BYTES) {
        const Page *page = &c->pages[region][start / PAGE_BYTES];
        const Record *record = page->planes[2 * touch];
        u32 step = page->bytewise ? 1 : 4;
        for (u64 at = start; record && at < start + PAGE_BYTES; at += step) {
            if (!record++->epoch) continue;
            if (at != end && runs) runs[2 * count] = at;
            count += at != end, end = at + step;
            if (runs) runs[2 * count - 1] = end;
        }
    }
    return count;
}
