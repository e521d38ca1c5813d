// Runs the bytecode, one work-item at a time. The library's entry points are at the end.

enum {
    TURN = 1 << 16,  // branches, after which another work-item runs: this one may be waiting for it
    BRANCHES_AFTER_BUG = 1 << 24,  // a bug can make a loop endless
};

static u32 query(const Checker *c, const Item *w, u32 which, u32 dimension) {
    const u32(*sizes)[3] = c->launch.sizes;
    if (which == Query_WORK_DIM) return c->launch.dimensions;
    if (dimension > 2) return which <= Query_NUM_GROUPS;
    if (which <= Query_GLOBAL_OFFSET) return sizes[which][dimension];
    u32 group = c->group_id[dimension], local = w->local_id[dimension];
    if (which != Query_GLOBAL_ID) return which == Query_GROUP_ID ? group : local;
    return sizes[Query_GLOBAL_OFFSET][dimension] + group * sizes[Query_LOCAL_SIZE][dimension] + local;
}

static __attribute__((noinline)) u32 move_or_fill(Checker *c, Item *w, const Instruction *i, u32 site) {
    const Cell *cells = w->frame->cells, size = cells[i->c];
    if (size.undefined) report_unset(c, w, site, Bug_UNSET_ADDRESS, size);
    if (!size.value) return 0;
    Place from = {};
    if (i->op == Op_MOVE) from = locate(c, w, site, cells[i->b], 0, size.value, 1u << i->bits, Touch_READ);
    Place to = locate(c, w, site, cells[i->a], 0, size.value, 1u << i->mode, Touch_WRITE);
    if (!to.object) return 0;
    move(c, w, to, from, size.value, site, i->op == Op_FILL ? cells[i->b] : (Cell){});
    return size.value;
}

// Runs until the work-item waits, ends or has had its turn. Returns the fuel that it spent.
static i64 run(Checker *c, Item *w) {
    typedef u64 U;
    typedef i64 S;
    const Instruction *code = c->launch.code, *next = code + w->pc;
    Cell *cells = w->frame->cells;
    i64 fuel = TURN - 1;
#define TO cells[i->to]
#define A cells[i->a]
#define B cells[i->b]
#define C cells[i->c]
#define SITE (w->first_site + i->site)
#define RESULT(op, value, bits, from_bits) \
    TO = (Cell){value, .shadow = shadow_of(op, bits, from_bits, &A, &B)}
#define GO_TO(target)                   \
    next = code + (target);             \
    if (UNLIKELY(--fuel <= 0)) goto pause; \
    continue
#define WAIT_AT(new_state, at)          \
    w->state = new_state, w->site = at; \
    goto pause
    for (;;) {
        const Instruction *i = next++;
        switch (i->op) {
#define X(name, result)                                                     \
    case Op_##name: {                                                       \
        U a = A.value, b = B.value;                                         \
        u32 bits = i->bits, from_bits = i->mode;                            \
        RESULT(Op_##name, (U)(result) & ~0ull >> (64 - bits), bits, from_bits); \
        continue;                                                           \
    }
            INTEGER_OPERATIONS
#undef X
#define X(name, result)                 \
    case Op_##name: {                   \
        U a = A.value, b = B.value;     \
        u32 bits = i->bits;             \
        RESULT(Op_##name, result, 1, 0); \
        continue;                       \
    }
            COMPARISONS
#undef X
        case Op_WIDE: run_wide(i, cells); continue;

#define FLOAT_RESULT(value) RESULT(Op_FADD, value, 32, 0); continue
#define ON_HOST(op, sign) FLOAT_RESULT(unless_odd(op, FLOAT(A.value) sign FLOAT(B.value), A.value, B.value))
        case Op_FADD: ON_HOST(Op_FADD, +);
        case Op_FSUB: ON_HOST(Op_FSUB, -);
        case Op_FMUL: ON_HOST(Op_FMUL, *);
        case Op_FDIV: FLOAT_RESULT(divide_floats(A.value, B.value));
        case Op_FMIN ... Op_FTOI: FLOAT_RESULT(on_qpu(i->op, A.value, B.value));
        case Op_FCMP: RESULT(Op_FCMP, !!(relation(A.value, B.value) & i->mode), 1, 0); continue;
        case Op_TO_INTEGER: to_integer(&TO, i->bits, i->mode, A); continue;
        case Op_TO_FLOAT: TO = to_float(&A, i->bits, i->mode); continue;

        case Op_COPY: TO = A; continue;
        case Op_SELECT: {
            Cell chosen = C.value ? A : B;
            if (UNLIKELY(C.undefined)) chosen.shadow = undefined_like(C, all_bytes(i->bits));
            TO = chosen;
            continue;
        }
        case Op_TAINT:
            if (UNLIKELY(A.undefined)) TO.shadow = undefined_like(A, all_bytes(i->bits));
            continue;
        case Op_ADDRESS: {
            Cell pointer = A;
            pointer.value += (U)SIGNED(B.value, i->bits) * i->c;
            if (UNLIKELY(B.undefined)) pointer.shadow = undefined_like(B, 15);
            TO = pointer;
            continue;
        }
        case Op_QUERY: RESULT(Op_QUERY, query(c, w, i->mode, A.value), 32, 0); continue;

        case Op_LOAD: {
            u32 size = (i->bits + 7) / 8;
            TO = load(c, w, locate(c, w, SITE, A, i->c, size, 1u << i->mode, Touch_READ), size, SITE);
            continue;
        }
        case Op_STORE: {
            u32 size = (i->bits + 7) / 8;
            store(c, w, locate(c, w, SITE, A, i->c, size, 1u << i->mode, Touch_WRITE), size, SITE, B);
            continue;
        }
        case Op_ATOMIC: TO = atomic(c, w, SITE, i->mode, A, B, C); continue;
        case Op_MOVE:
        case Op_FILL: fuel -= move_or_fill(c, w, i, SITE) / 8; continue;
        case Op_POISON: {
            const Object *o = &c->launch.objects[A.tag];
            poison(&w->frame->memory, o->start, o->size);
            fuel -= o->size / 256;
            continue;
        }
        case Op_BOUND:
            if (UNLIKELY((U)SIGNED(B.value, i->bits) >= i->c) && !B.undefined)
                report(c, w, (Finding){
                    .bug = Bug_INDEX, .site = SITE, .object = A.undefined ? 0 : A.tag,
                    .offset = SIGNED(B.value, i->bits), .size = i->c,
                });
            continue;

        case Op_JUMP: GO_TO(i->b);
        case Op_BRANCH:
            if (UNLIKELY(A.undefined)) {
                if (i->mode) TO = A;
                else report_unset(c, w, SITE, Bug_UNSET_BRANCH, A);
            }
            if (A.value) {
                GO_TO(i->b);
            }
            GO_TO(i->c);
        case Op_CALL:
            TO = (Cell){next - code, .tag = w->first_site};
            w->first_site = SITE;
            GO_TO(i->b);
        case Op_RETURN:
            next = code + A.value, w->first_site = A.tag;
            continue;
        case Op_END:
            w->key = 0;
            take_frame(c, w);
            WAIT_AT(AT_END, NO_SITE);

        case Op_BARRIER:
            w->key = A.value;
            WAIT_AT(AT_BARRIER, SITE);
        case Op_FENCE: fence(c, w, A.value); continue;
        case Op_ASYNC_COPY: TO = (Cell){start_copy(c, w, SITE, i->c, &A)}; continue;
        case Op_WAIT:
            await_events(c, w, SITE, A, B.value);
            WAIT_AT(AT_WAIT, SITE);
        default: __builtin_unreachable();
        }
    }
pause:
    w->pc = next - code;
    return TURN - fuel;
}

// Gives one work-item a turn, or lets the group meet.
static i64 take_turn(Checker *c) {
    if (!c->in_group) start_group(c);
    for (u32 tried = 0; tried < c->item_count; tried++) {
        Item *w = &c->items[c->next_item];
        if (++c->next_item == c->item_count) c->next_item = 0;
        if (w->state == RUNNING) return w->frame || give_frame(c, w) ? run(c, w) : 0;
    }
    meet(c);
    c->next_item = 0;
    return c->item_count;
}

EXPORT u32 vc4rt_check(Checker *c, double seconds) {
    i64 deadline = now() + (i64)(MIN(seconds, 3600.0) * 1e9), fuel = TURN;
    FloatMode mode = swap_float_mode(QPU_FLOATS);
    while (c->progress == Progress_PAUSED) {
        i64 spent = take_turn(c);
        if (c->stops_at_bugs && c->finding_count && c->progress == Progress_PAUSED &&
            (c->branches_since_bug += spent) > BRANCHES_AFTER_BUG)
            c->progress = Progress_STOPPED;
        if ((fuel -= spent + 16) > 0) continue;
        if (now() >= deadline) break;
        fuel = TURN;
    }
    swap_float_mode(mode);
    return c->progress;
}

EXPORT void vc4rt_close_checker(Checker *c) {
    for (u32 region = 0; c->pages && region < c->launch.region_count; region++) {
        Page *pages = c->pages[region];
        for (u64 i = 0; pages && i * PAGE_BYTES < c->launch.regions[region].size; i++) {
            free(pages[i].copy);
            for (u32 plane = 0; plane < PLANES; plane++) free(pages[i].planes[plane]);
        }
        free(pages);
    }
    for (u32 i = 0; i < c->item_count; i++) free_frame(c->items[i].frame);
    for (Frame *frame; (frame = c->spare); free_frame(frame)) c->spare = frame->next_spare;
    free(c->pages), free(c->local.tags), free(c->starts.at), free(c->releases.at), free(c->copies.at);
    free(c);
}

// The launch's arrays must outlive the checker.
EXPORT Checker *vc4rt_open_checker(const Setup *launch, bool stops_at_bugs) {
    Checker *c = calloc(1, sizeof *c);
    if (!c) return 0;
    c->launch = *launch, c->stops_at_bugs = stops_at_bugs;
    const u32 *groups = launch->sizes[Query_NUM_GROUPS], *local = launch->sizes[Query_LOCAL_SIZE];
    c->groups = (u64)groups[0] * groups[1] * groups[2];
    c->item_count = local[0] * local[1] * local[2];
    for (u32 i = 0; i < c->item_count; i++)
        c->items[i] = (Item){.index = i, .local_id = {i % local[0], i / local[0] % local[1], i / local[0] / local[1]}};
    make_scratch(c, &c->local, launch->local_bytes);
    c->pages = take(c, launch->region_count * sizeof(Page *));
    for (u32 i = 0; c->pages && i < launch->region_count; i++)
        c->pages[i] = take(c, (launch->regions[i].size / PAGE_BYTES + 1) * sizeof(Page));
    return c;
}

// Applies the launch's stores to a copy of a region.
EXPORT void vc4rt_apply_stores(const Checker *c, u32 region, u8 *data) {
    for (u64 start = 0, size = c->launch.regions[region].size; start < size; start += PAGE_BYTES) {
        const u8 *copy = c->pages[region][start / PAGE_BYTES].copy;
        if (copy) __builtin_memcpy(data + start, copy, MIN((u64)PAGE_BYTES, size - start));
    }
}

EXPORT u64 vc4rt_shadow_bytes(const Checker *c) { return c->used; }

EXPORT u32 vc4rt_findings(const Checker *c, Finding *findings) {
    __builtin_memcpy(findings, c->findings, sizeof c->findings);
    return c->finding_count;
}
