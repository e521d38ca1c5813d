// The state of a checked launch. The enumerations (Op_ADD, Bug_RACE, ...) come from bytecode.py.

typedef unsigned __int128 u128;
typedef __int128 i128;

// A defined value's tag is the object that it points into, or 0. An undefined value's is the
// address of the unset memory that its byte 0 came from.
typedef struct {
    u64 value;  // a pointer keeps all 64 bits, so that no index wraps round into its object
    union {
        struct {
            u32 tag, undefined;  // a bit for each byte
        };
        u64 shadow;
    };
} Cell;

typedef struct {
    u16 op;
    u8 bits, mode;
    u32 to, a, b, c, site;
} Instruction;

// A buffer or a variable. Buffers that overlap lie in one region, and all local memory in the last.
typedef struct {
    u32 address, size, space, readable, writable, region, start;
} Object;

typedef struct {
    const u8 *data;
    u64 size;
} Region;

typedef struct {
    i64 offset;
    u64 group, other_group, size;
    u32 bug, site, other_site, item, other_item, object, touch, other_touch, detail, repeats;
} Finding;

typedef struct {
    const Instruction *code;
    const Cell *cells;  // as each work-item starts: the constants and the arguments
    const Object *objects;
    const Region *regions;
    const u8 *constants, *private_padding, *local_padding;
    u64 budget;  // bytes
    u32 entry, cell_count, object_count, region_count, private_bytes, local_bytes, dimensions;
    u32 sizes[4][3];
} Setup;

// Private or local memory, in which each byte has a state and a tag.
enum { DEFINED, POINTER, UNSET, COPIED_UNSET };
typedef struct {
    u8 *data, *states;
    u32 *tags;
} Scratch;

// One access, as the shadow of shared memory remembers it. Each barrier starts a new epoch, and
// so does each group. Epoch 0 means no access.
typedef struct {
    u32 site : SITE_BITS, item : 32 - SITE_BITS;
    u32 epoch;
} Record;

// A plane has a record for each word of its page, or for each byte once a smaller access is made.
// Each kind of `Touch` has two planes, and all are made on first use.
enum { PAGE_BYTES = 1024, PLANES = 8 };
typedef struct {
    u8 *copy;  // of global memory, which stores never reach
    Record *planes[PLANES];
    u8 present;  // a bit for each plane
    bool bytewise, released;
} Page;

// A fence and then an atomic, which hand earlier accesses to whoever sees that atomic.
typedef struct {
    u64 group;
    u32 epoch, item, until[2], group_until[2];
} Release;

typedef struct {
    u64 group;
    u32 epoch;  // its first. Those of the groups up to the next entry follow one by one.
} GroupStart;

typedef struct {
    Cell to, from, count, to_stride, from_stride, event;
    u32 element, site, item, since[2];
    bool awaited;
} Copy;

// The memory of a work-item that has started. One that ends passes it on.
typedef struct Frame {
    struct Frame *next_spare;
    Scratch memory;
    Cell cells[];
} Frame;

enum { RUNNING, AT_BARRIER, AT_WAIT, AT_END };
typedef struct {
    Frame *frame;
    u32 index, local_id[3], state, pc, first_site;
    u32 epoch, fenced_at[2], acquired_at;
    bool has_fenced;
    u32 site, copies;  // where it waits, and how many copies it has started
    u64 key;           // what it waits with: a barrier's flags, or a hash of events
} Item;

#define LIST(Type)          \
    struct {                \
        Type *at;           \
        u32 count, room;    \
    }

typedef struct {
    Setup launch;
    u32 progress;
    u64 used;  // bytes
    Page **pages;  // for each region
    Scratch local;
    Frame *spare;

    u64 group, groups;
    u32 group_id[3], item_count, next_item;
    bool in_group;
    Item items[COPY_ENGINE + 1];

    // The latest epoch, and the first of the group, since any barrier, and since each fence flag.
    u32 epoch, group_epoch, barrier_epoch, fenced_since[2];
    LIST(GroupStart) starts;
    LIST(Release) releases;
    LIST(Copy) copies;  // that have been started since the group last had none under way
    u32 earlier_copies;

    bool stops_at_bugs;
    u64 branches_since_bug;
    u32 finding_count;
    Finding findings[MOST_FINDINGS];
} Checker;

// All memory comes from here, and counts against the budget.
static void *take(Checker *c, u64 size) {
    void *memory = c->used + size <= c->launch.budget ? calloc(size + 1, 1) : 0;
    if (memory) c->used += size;
    else c->progress = Progress_TOO_LARGE;
    return memory;
}

static void give_back(Checker *c, void *memory, u64 size) {
    if (memory) c->used -= size;
    free(memory);
}

static bool grow(Checker *c, void **items, u32 *room, u64 size) {
    u32 more = *room ? 2 * *room : 16;
    void *larger = take(c, more * size);
    if (!larger) return false;
    if (*room) __builtin_memcpy(larger, *items, *room * size);
    give_back(c, *items, *room * size);
    *items = larger, *room = more;
    return true;
}

#define APPEND(c, list, ...)                                                              \
    ((list).count < (list).room || grow(c, (void **)&(list).at, &(list).room, sizeof *(list).at) \
         ? (void)((list).at[(list).count++] = (__VA_ARGS__))                              \
         : (void)0)

// Keeps the first finding of each bug at each pair of sites.
static __attribute__((noinline)) void report(Checker *c, const Item *w, Finding found) {
    found.group = c->group, found.item = w->index;
    for (u32 i = 0; i < c->finding_count; i++) {
        Finding *known = &c->findings[i];
        if (known->bug == found.bug && known->site == found.site &&
            known->other_site == found.other_site) {
            known->repeats |= known->group != found.group || known->item != found.item;
            return;
        }
    }
    if (c->finding_count < MOST_FINDINGS) c->findings[c->finding_count++] = found;
}

INLINE u32 origin_of(Cell cell) { return cell.tag + __builtin_ctz(cell.undefined); }

static __attribute__((noinline)) void report_unset(Checker *c, Item *w, u32 site, u32 bug, Cell cell) {
    report(c, w, (Finding){.bug = bug, .site = site, .detail = origin_of(cell)});
}
