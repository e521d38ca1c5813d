// The library's entry points. Gives the QPUs turns, on several threads where that is safe.

#include "meaning.h"

#include "host.h"

#include "decoder.c"
#include "interpreter.c"
#include "memory.c"

enum {
    TURN = 2048,  // instructions
    SOLO_NANOSECONDS = 300000,  // a launch that ends within this is not worth a second thread
    INSTRUCTIONS_PER_MUTEX_TURN = 400,  // with fewer, threads would only wait for each other
};

static bool take_mutex(Launch *launch) {
    if (!launch->parallel) return !launch->mutex && (launch->mutex = 1);
    return !__atomic_exchange_n(&launch->mutex, 1, __ATOMIC_ACQUIRE);
}

static bool move_semaphore(Launch *launch, u32 immediate) {
    u32 *semaphore = &launch->semaphores[immediate & 15];
    u32 old = __atomic_load_n(semaphore, __ATOMIC_RELAXED), new;
    do {
        new = immediate & SEMAPHORE_DECREMENT ? old - 1 : old + 1;
        if (new > 15) return false;
        if (!launch->parallel) return *semaphore = new, true;
    } while (!__atomic_compare_exchange_n(semaphore, &old, new, true, __ATOMIC_ACQ_REL,
                                          __ATOMIC_RELAXED));
    return true;
}

// One thread. It prefers its own QPUs, whose state is in its core's cache.
typedef struct {
    Launch *launch;
    u32 first, last;
    i64 deadline;
    Tally *tallies;
    void *thread;
    bool stuck;  // it found no QPU that could run
} Worker;

// Gives each QPU in a range a turn. Returns whether any got further.
__attribute__((noinline)) static bool sweep(Worker *worker, u32 first, u32 last) {
    Launch *launch = worker->launch;
    bool moved = false;
    for (Qpu *q = launch->qpus + first; q < launch->qpus + last; q++) {
        if (launch->parallel && __atomic_exchange_n(&q->claimed, true, __ATOMIC_ACQUIRE)) continue;
        q->tallies = worker->tallies;
        // A QPU that paused with the mutex would hold up the others, so it gets a little longer.
        for (u32 turns = 0; turns < 64 && run_qpu(q, turns ? 16 : TURN); turns++) {
            moved = true;
            if (!(q->real_mutex && q->holds_mutex)) break;
        }
        if (q->fault) __atomic_store_n(&launch->faulted, true, __ATOMIC_RELAXED);
        __atomic_store_n(&q->claimed, false, __ATOMIC_RELEASE);
        if (__atomic_load_n(&launch->faulted, __ATOMIC_RELAXED)) return false;
    }
    return moved;
}

static void *work(void *argument) {
    Worker *worker = argument;
    Launch *launch = worker->launch;
    FloatMode host_mode = swap_float_mode(QPU_FLOATS);
    do {
        worker->stuck = !sweep(worker, worker->first, worker->last) &&
                        !(launch->parallel && sweep(worker, 0, launch->qpu_count));
    } while (!worker->stuck && now() < worker->deadline);
    swap_float_mode(host_mode);
    return 0;
}

// Returns whether no QPU can run any more.
static bool work_alone(Launch *launch, i64 deadline) {
    Worker worker = {launch, 0, launch->qpu_count, deadline, launch->report->tallies};
    work(&worker);
    return worker.stuck;
}

// A thread that cannot be had only leaves more for the others.
static void work_together(Launch *launch, i64 deadline) {
    Worker workers[QPUS];
    u32 count = launch->threads, qpus = launch->qpu_count;
    Tally *totals = launch->report->tallies;
    launch->parallel = true;
    for (u32 i = count; i--;) {
        Worker *worker = &workers[i];
        *worker = (Worker){launch, qpus * i / count, qpus * (i + 1) / count, deadline};
        worker->tallies = i ? calloc(launch->code.length + 2, sizeof(Tally)) : totals;
        if (i && worker->tallies && pthread_create(&worker->thread, 0, work, worker)) {
            free(worker->tallies);
            worker->tallies = 0;
        }
    }
    work(&workers[0]);
    for (Worker *worker = workers + 1; worker < workers + count; worker++) {
        if (!worker->tallies) continue;
        pthread_join(worker->thread, 0);
#pragma clang loop unroll(disable) vectorize(disable)
        for (u32 i = 0; i < launch->code.length + 2; i++) {
            totals[i].flow += worker->tallies[i].flow;
            totals[i].rows += worker->tallies[i].rows;
            totals[i].volume += worker->tallies[i].volume;
        }
        free(worker->tallies);
    }
    launch->parallel = false;
}

static bool threads_would_help(const Launch *launch) {
    i64 executed = 0, mutex_turns = 0;
#pragma clang loop unroll(disable) vectorize(disable)
    for (const Qpu *q = launch->qpus; q < launch->qpus + launch->qpu_count; q++) {
        executed += q->executed;
        mutex_turns += q->mutex_turns;
    }
    return launch->threads > 1 && executed >= mutex_turns * INSTRUCTIONS_PER_MUTEX_TURN;
}

static u32 report(const Launch *launch, bool stuck) {
    Report *report = launch->report;
    bool ended = true;
    report->interpreted = 0;
    for (u32 i = launch->qpu_count; i--;) {
        const Qpu *q = &launch->qpus[i];
        report->interpreted += q->interpreted;
        report->instructions[i] = q->executed;
        report->positions[i] = q->ended ? -1 : (i64)q->pc;
        ended &= q->ended;
        if (!q->fault) continue;
        report->fault = q->fault;
        report->fault_qpu = i;
        report->fault_index = (i32)q->fault_index;
        report->fault_detail = q->fault_detail;
        report->fault_link = q->fault_link;
    }
    return launch->faulted ? Status_FAULT : ended ? Status_ENDED
           : stuck ? Status_DEADLOCK : Status_PAUSED;
}

// Runs for about this long, and returns a Status. Only one thread alone can tell a deadlock.
EXPORT u32 vc4rt_advance(Launch *launch, double seconds) {
    i64 start = now(), deadline = start + (i64)(seconds * 1e9);
    if (!launch->warmed_up) {
        if (work_alone(launch, MIN(deadline, start + SOLO_NANOSECONDS)))
            return report(launch, true);
        launch->warmed_up = true;
    }
    if (deadline - now() > SOLO_NANOSECONDS && threads_would_help(launch))
        work_together(launch, deadline);
    return report(launch, !launch->faulted && work_alone(launch, deadline));
}

// What Python passes for a dispatch. engine.py has the same layout.
typedef struct {
    Range ram;
    u32 code_address, threads, independent, atomics, qpu_count, region_count, buffers, claim_bytes;
    u32 words[];  // the uniforms' addresses, the regions, then the packed claims
} Request;

// A number that names no claim becomes 0.
static void copy_claims(u8 *to, const u8 *from, u32 length, u8 count) {
    typedef u8 numbers VECTOR(32);
    for (u32 i = 0; i < length; i += sizeof(numbers)) {
        numbers some = 0;
        u32 size = MIN(length - i, (u32)sizeof some);
        __builtin_memcpy(&some, from + i, size);
        some = some <= count || some == (u8)OF_CALLER ? some : 0;
        __builtin_memcpy(to + i, &some, size);
    }
}

// Returns null if the host is out of memory. The caller keeps `ram`, `code` and `report` alive.
EXPORT __attribute__((minsize))
Launch *vc4rt_open(const Request *request, u8 *ram, const Code *code, Report *report) {
    u32 qpus = request->qpu_count, regions = request->region_count;
    u64 room = regions + 1;  // for each window's ranges, of which even an empty one has a first
    u32 vpms = request->independent ? qpus : 1;
    const Region *given = (const Region *)(request->words + qpus);
    Regions all = {given, regions, request->buffers, request->ram};
    const u32 *packed = (const u32 *)(all.regions + regions);
    u32 claims = request->claim_bytes < 4 ? 0 : packed[0];
    if (claims >= OF_CALLER || request->claim_bytes != 4 + 8 * claims + code->length) claims = 0;
    u8 *allocation = calloc(1, 64 + sizeof(Launch) + qpus * sizeof(Qpu) + vpms * VPM_BYTES +
                                   (claims + 1) * (sizeof(Reach) + 3 * room * sizeof(Range)) +
                                   code->length);
    if (!allocation) return 0;
    Launch *launch = (Launch *)__builtin_align_up(allocation, 64);
    launch->allocation = allocation;
    launch->memory = (u8 *)((u64)ram - request->ram.start);
    launch->code = *code;
    launch->qpu_count = qpus;
    launch->threads = request->independent ? MIN(request->threads, qpus) : 1;
    launch->report = report;
    launch->qpus = (Qpu *)(launch + 1);

    u8 *vpm = (u8 *)(launch->qpus + qpus);
    Reach *reaches = (Reach *)(vpm + vpms * VPM_BYTES);
    Range *ranges = (Range *)(reaches + claims + 1);
#pragma nounroll
    for (u32 claim = 0; claim <= claims; claim++, ranges += 3 * room) {
        Reach *reach = &reaches[claim];
        u32 bits = claim ? packed[2 * claim - 1] : ~0u;
        reach->last_offset = 4 - MIN(claim ? packed[2 * claim] : 1, 4u);
        reach->words.ranges = ranges;
        reach->lines.ranges = ranges + room;
        reach->stores.ranges = ranges + 2 * room;
        open_window(&reach->words, &all, bits, 4, false);
        open_window(&reach->lines, &all, bits, LINE_BYTES, false);
        open_window(&reach->stores, &all, bits, 1, true);
    }
    u8 *numbers = (u8 *)ranges;
    if (claims) copy_claims(numbers, (const u8 *)(packed + 1 + 2 * claims), code->length, claims);

#pragma nounroll
    for (u32 i = 0; i < qpus; i++) {
        Qpu *q = &launch->qpus[i];
        q->launch = launch;
        q->reaches = reaches;
        q->claims = numbers;
        q->slots[Slot_QPU_NUMBER] = i;
#pragma nounroll
        for (u32 slot = Slot_LANE_NUMBERS; slot < Slot_END; slot++)
            q->slots[slot] = fixed_slot(slot);
        q->code_address = request->code_address;
        q->uniforms = request->words[i];
        q->real_mutex = !request->independent || request->atomics;
        q->vpm = vpm + (request->independent ? i * VPM_BYTES : 0);
        q->services = (Services){next_uniform, request_load, dma_load,      dma_store,
                                 vpm_move,     take_mutex,   move_semaphore};
    }
    return launch;
}

EXPORT void vc4rt_close(Launch *launch) { free(launch->allocation); }
