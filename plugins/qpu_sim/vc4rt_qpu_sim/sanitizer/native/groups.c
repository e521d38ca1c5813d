// Starts work-groups, and lets their work-items meet at barriers and at asynchronous copies.

static bool make_scratch(Checker *c, Scratch *s, u64 size) {
    size = (size + 15) & ~15ull;
    if (!(s->tags = take(c, 6 * size))) return false;
    s->data = (u8 *)(s->tags + size), s->states = s->data + size;
    return true;
}

static void free_frame(Frame *frame) {
    if (frame) free(frame->memory.tags);
    free(frame);
}

// A spare frame needs no clearing: nothing writes its constants, and variables poison themselves.
static bool give_frame(Checker *c, Item *w) {
    if ((w->frame = c->spare)) {
        c->spare = w->frame->next_spare;
        return true;
    }
    u64 size = c->launch.cell_count * sizeof(Cell);
    if (!(w->frame = take(c, sizeof(Frame) + size))) return false;
    __builtin_memcpy(w->frame->cells, c->launch.cells, size);
    return make_scratch(c, &w->frame->memory, c->launch.private_bytes);
}

static void take_frame(Checker *c, Item *w) {
    w->frame->next_spare = c->spare;
    c->spare = w->frame, w->frame = 0;
}

static void start_group(Checker *c) {
    const u32 *groups = c->launch.sizes[Query_NUM_GROUPS];
    c->group_id[0] = c->group % groups[0];
    c->group_id[1] = c->group / groups[0] % groups[1];
    c->group_id[2] = c->group / groups[0] / groups[1];
    bool follows_on = c->group && c->epoch == c->group_epoch;
    u32 epoch = c->group_epoch = c->barrier_epoch = new_epoch(c);
    if (!follows_on) APPEND(c, c->starts, (GroupStart){c->group, epoch});
    c->fenced_since[Space_LOCAL] = c->fenced_since[Space_GLOBAL] = epoch;
    c->copies.count = c->earlier_copies = c->next_item = 0;
    c->in_group = true;
    poison(&c->local, 0, c->launch.local_bytes);
    for (Item *w = c->items; w < c->items + c->item_count; w++) {
        const u32 *id = w->local_id;
        *w = (Item){.index = w->index, .local_id = {id[0], id[1], id[2]}, .pc = c->launch.entry, .epoch = epoch};
    }
}

static void stop(Checker *c, const Item *w, Finding found) {
    report(c, w, found);
    if (c->progress == Progress_PAUSED) c->progress = Progress_STOPPED;
}

static bool is_same_copy(const Copy *a, const Copy *b) {
    return a->site == b->site && a->to.value == b->to.value && a->from.value == b->from.value &&
           a->count.value == b->count.value && a->to_stride.value == b->to_stride.value &&
           a->from_stride.value == b->from_stride.value && a->event.value == b->event.value;
}

// The first work-item to start a copy says what it is, and the others must agree. Returns its event.
static u32 start_copy(Checker *c, Item *w, u32 site, u32 element, const Cell *arguments) {
    Copy copy = {.element = element, .site = site, .item = w->index};
    __builtin_memcpy(&copy.to, arguments, 6 * sizeof(Cell));
    __builtin_memcpy(copy.since, c->fenced_since, sizeof copy.since);
    for (u32 i = 0; i < 6; i++)
        if (arguments[i].undefined) report_unset(c, w, site, Bug_UNSET_ADDRESS, arguments[i]);
    u32 index = w->copies++ - c->earlier_copies;
    if (!copy.event.value) copy.event.value = w->copies;
    if (index == c->copies.count) APPEND(c, c->copies, copy);
    else if (index < c->copies.count && !is_same_copy(&copy, &c->copies.at[index])) {
        const Copy *first = &c->copies.at[index];
        stop(c, w, (Finding){.bug = Bug_DIVERGENT_COPY, .site = site, .other_site = first->site, .other_item = first->item});
    }
    return copy.event.value;
}

static void await_events(Checker *c, Item *w, u32 site, Cell list, u32 count) {
    w->key = count;
    for (u32 i = 0; i < count; i++) {
        Place p = locate(c, w, site, list, 4ull * i, 4, 4, Touch_READ);
        if (!p.object) break;
        Cell event = load(c, w, p, 4, site);
        if (event.undefined || event.value - 1 >= w->copies)
            report(c, w, (Finding){.bug = Bug_INVALID_EVENT, .site = site, .detail = i});
        w->key = w->key * 0x9E3779B97F4A7C15 + event.value;
        for (u32 k = 0; !w->index && k < c->copies.count; k++)
            c->copies.at[k].awaited |= c->copies.at[k].event.value == event.value;
    }
}

// A copy may run at any time from its start to its wait, so it races with all that lies between.
static void run_copy(Checker *c, const Copy *copy) {
    Item *engine = &c->items[COPY_ENGINE];
    *engine = (Item){c->items->frame, COPY_ENGINE, .epoch = c->epoch, .fenced_at = {copy->since[0], copy->since[1]}};
    u32 size = copy->element, site = copy->site;
    for (u64 i = 0; i < (u32)copy->count.value; i++) {
        Place from = locate(c, engine, site, copy->from, i * copy->from_stride.value * size, size, size, Touch_READ);
        Place to = locate(c, engine, site, copy->to, i * copy->to_stride.value * size, size, size, Touch_WRITE);
        if (!from.object || !to.object || (i && !copy->to_stride.value)) break;
        move(c, engine, to, from, size, site, (Cell){});
    }
    engine->frame = 0;
}

static void run_awaited_copies(Checker *c) {
    bool all_done = true;
    for (Copy *copy = c->copies.at; copy < c->copies.at + c->copies.count; copy++) {
        if (copy->awaited && copy->element) run_copy(c, copy), copy->element = 0;
        all_done &= copy->awaited;
    }
    if (all_done) c->earlier_copies += c->copies.count, c->copies.count = 0;
}

static bool have_met(Checker *c) {
    const Item *first = c->items;
    for (const Item *w = first + 1; w < first + c->item_count; w++) {
        if (w->copies != first->copies) {
            const Item *more = w->copies > first->copies ? w : first, *fewer = more == w ? first : w;
            u32 site = c->copies.at[fewer->copies - c->earlier_copies].site;
            stop(c, more, (Finding){.bug = Bug_DIVERGENT_COPY, .site = site, .other_site = NO_SITE, .other_item = fewer->index});
            return false;
        }
        if (w->site != first->site || w->key != first->key) {
            const Item *waits = first->state == AT_END ? w : first, *other = waits == w ? first : w;
            u32 arrived = 0;
            for (u32 i = 0; i < c->item_count; i++) arrived += first[i].site == waits->site;
            stop(c, waits, (Finding){
                .bug = Bug_DIVERGENT_BARRIER, .site = waits->site, .other_site = other->site,
                .other_item = other->index, .size = arrived, .detail = waits->state == AT_WAIT,
            });
            return false;
        }
    }
    return true;
}

// No work-item of the group can go on by itself.
static void meet(Checker *c) {
    if (!have_met(c)) return;
    Item *first = c->items, *end = first + c->item_count;
    u32 state = first->state, acquired_at = 0;
    if (state == AT_END) {
        for (const Copy *copy = c->copies.at; copy < c->copies.at + c->copies.count; copy++)
            if (!copy->awaited) report(c, first, (Finding){.bug = Bug_UNAWAITED_COPY, .site = copy->site});
        c->in_group = false;
        if (++c->group == c->groups && c->progress == Progress_PAUSED) c->progress = Progress_ENDED;
        return;
    }
    if (state == AT_WAIT) run_awaited_copies(c);
    else {
        c->barrier_epoch = new_epoch(c);
        if (first->key & 1) c->fenced_since[Space_LOCAL] = c->epoch;
        if (first->key & ~1ull) c->fenced_since[Space_GLOBAL] = c->epoch;
        for (Item *w = first; w < end; w++) acquired_at = MAX(acquired_at, w->acquired_at);
    }
    for (Item *w = first; w < end; w++) {
        w->state = RUNNING, w->epoch = c->epoch;
        w->acquired_at = MAX(acquired_at, w->acquired_at);
    }
}
