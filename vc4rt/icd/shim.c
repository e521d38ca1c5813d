/* The library that the OpenCL loader opens. It knows no OpenCL: each entry point puts its
 * arguments in a queue, and waits until vc4rt's trio thread has answered them.
 *
 * So no Python ever runs on a thread of the host. Its stack size, floating-point mode, pending
 * exception and signal handlers cannot reach the runtime, nor the runtime's reach it.
 *
 * `vc4rt icd install` writes the two headers. Python's functions are found at run time, since
 * the host may already contain an interpreter. */
#include <Python.h>

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "settings.h"

#define EXPORTED __attribute__((visibility("default")))
#define PY(name) ((__typeof__(&name))dlsym(python, #name))

enum { SUCCESS = 0, OUT_OF_HOST_MEMORY = -6, INVALID_OPERATION = -59, PLATFORM_NOT_FOUND = -1001 };
enum { MAX_WORDS = 14, SPIN_NS = 50000, EXIT_SECONDS = 10 };

/* What a call does when nobody can answer it: after exit has begun, in a forked child, or on the
 * trio thread itself, where Python's collector may run the destructors of PyOpenCL. */
enum fallback { REFUSE, SUCCEED, DEFER, DEFER_UNMAP };

struct call {
    uint64_t entry, thread, words[MAX_WORDS]; /* server.py reads these */
    uintptr_t result;
    int32_t status;
    bool deferred; /* nobody waits for it, and it is on the heap */
    sem_t answered;
    struct call *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct call *first, **last = &first;
static atomic_bool waiting;     /* the queue holds a call */
static bool listening, ringing; /* the server needs no bell; the bell is readable */
static int bell = -1;
static atomic_bool serving;
static pthread_t server;

static void *python = RTLD_DEFAULT;
static bool embedded; /* we started the interpreter */
static bool forked;
static PyThreadState *(*running_state)(void), *(*own_state)(void), *(*release_gil)(void);
static void (*restore_gil)(PyThreadState *);

/* The queue */

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void update_bell(void) {
    eventfd_t count;
    if (listening || ringing == (first != NULL)) return;
    ringing = !ringing;
    ringing ? eventfd_write(bell, 1) : eventfd_read(bell, &count);
}

static bool post(struct call *call) {
    if (!serving) return false; /* after a fork, the lock may be held for ever */
    pthread_mutex_lock(&lock);
    bool accepted = serving;
    if (accepted) {
        *last = call;
        last = &call->next;
        waiting = true;
        update_bell();
    }
    pthread_mutex_unlock(&lock);
    return accepted;
}

static void answer(struct call *call, uintptr_t result, int32_t status) {
    if (call->deferred) return free(call);
    call->result = result;
    call->status = status;
    sem_post(&call->answered);
}

static struct call *take(void) {
    pthread_mutex_lock(&lock);
    struct call *call = first;
    if (call && !(first = call->next)) last = &first;
    waiting = first != NULL;
    listening = call != NULL;
    update_bell();
    pthread_mutex_unlock(&lock);
    return call;
}

/* Calls come in bursts, and waking a thread costs more than most of them. So each side spins
 * for a moment before it sleeps, yielding in case there is only one core. */
static struct call *answer_and_take(struct call *call, uintptr_t result, int32_t status) {
    answer(call, result, status);
    for (int64_t end = now() + SPIN_NS; !waiting && now() < end;) sched_yield();
    return take();
}

static void stop_listening(void) {
    pthread_mutex_lock(&lock);
    listening = false;
    update_bell();
    pthread_mutex_unlock(&lock);
}

static void await_answer(struct call *call) {
    for (int64_t end = now() + SPIN_NS; now() < end; sched_yield())
        if (!sem_trywait(&call->answered)) return;
    while (sem_wait(&call->answered)) continue; /* a signal */
}

/* PyOpenCL calls with the GIL held, and the server needs it. PyGILState_Check would not do: it
 * always says yes once there has been a subinterpreter. */
static PyThreadState *leave_python(void) {
    PyThreadState *running = running_state ? running_state() : NULL;
    return running && running == own_state() ? release_gil() : NULL;
}

static void park(void *unused) {
    for (;;) pause();
}

/* A Python that has begun to finalise ends a thread that asks for the GIL. That would unwind
 * PyOpenCL's C++ destructors, and so abort the process. The thread waits for the exit instead. */
static void return_to_python(PyThreadState *state) {
    if (!state) return;
    pthread_cleanup_push(park, NULL);
    restore_gil(state);
    pthread_cleanup_pop(0);
}

static int32_t fall_back(const struct call *call, enum fallback fallback) {
    static const void *no_event; /* its release is deferred too, or ignored */
    if (fallback == REFUSE && forked) {
        forked = false; /* say it once */
        fputs("vc4rt: a forked child cannot use the OpenCL that its parent started\n", stderr);
    }
    if (fallback == REFUSE) return INVALID_OPERATION;
    if (fallback == SUCCEED) return SUCCESS;
    struct call *copy = malloc(sizeof *copy);
    if (!copy) return OUT_OF_HOST_MEMORY;
    *copy = (struct call){.entry = call->entry, .deferred = true};
    memcpy(copy->words, call->words, 3 * sizeof *call->words); /* the objects, and no list */
    if (fallback == DEFER_UNMAP && call->words[5]) {
        extern const void *const dispatch[];
        no_event = dispatch;
        *(void **)(uintptr_t)call->words[5] = &no_event;
    }
    if (!post(copy)) free(copy);
    return SUCCESS;
}

static void start(void);

static void make(struct call *call, enum fallback fallback) {
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); /* the call is on our stack */
    start();
    bool posted = false;
    if (serving && !pthread_equal(pthread_self(), server)) {
        PyThreadState *state = leave_python();
        call->thread = (uintptr_t)pthread_self();
        sem_init(&call->answered, 0, 0);
        if ((posted = post(call))) await_answer(call);
        return_to_python(state);
    }
    if (!posted) call->status = fall_back(call, fallback);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

#include "entries.h"

EXPORTED int32_t clIcdGetPlatformIDsKHR(uint32_t room, void *platforms, uint32_t *count) {
    int32_t status = on_clIcdGetPlatformIDsKHR(room, platforms, count);
    if (status != INVALID_OPERATION) return status;
    if (count) *count = 0;
    return PLATFORM_NOT_FOUND;
}

EXPORTED int32_t clGetPlatformInfo(void *platform, uint32_t name, size_t room, void *value,
                                   void *size) {
    return on_clGetPlatformInfo(platform, name, room, value, size);
}

EXPORTED void *clGetExtensionFunctionAddress(void *name) {
    return on_clGetExtensionFunctionAddress(name);
}

/* Starting */

static sem_t started, exiting, finished;

static void open_queue(void) {
    server = pthread_self();
    serving = true;
    sem_post(&started);
}

static void close_queue(void) {
    pthread_mutex_lock(&lock);
    serving = false;
    pthread_mutex_unlock(&lock);
}

static void write_output(const char *text, size_t size) {
    fwrite(text, 1, size, stdout);
    fflush(stdout);
}

static bool complain(const char *problem, const char *detail) {
    fprintf(stderr, "vc4rt: %s: %s; run `vc4rt icd install` again\n", problem, detail);
    return false;
}

/* Isolated, Python reads no PYTHON* variable and changes neither locale, signals nor stdio. */
static bool embed_python(void) {
    if (access(PYTHON_EXECUTABLE, X_OK)) return complain("its Python is gone", PYTHON_EXECUTABLE);
    if (!PY(Py_GetVersion)) {
        void *library = dlopen(PYTHON_LIBRARY, RTLD_NOW | RTLD_GLOBAL);
        if (!library) return complain("Python's shared library is needed", dlerror());
        python = library;
    }
    if (strncmp(PY(Py_GetVersion)(), PYTHON_SERIES, strlen(PYTHON_SERIES)))
        return complain("this program contains another version of Python", PY(Py_GetVersion)());
    PyPreConfig early;
    PY(PyPreConfig_InitIsolatedConfig)(&early);
    early.utf8_mode = 1;
    PyStatus status = PY(Py_PreInitialize)(&early);
    PyConfig config;
    PY(PyConfig_InitIsolatedConfig)(&config);
    if (!status.err_msg)
        status = PY(PyConfig_SetBytesString)(&config, &config.executable, PYTHON_EXECUTABLE);
    if (!status.err_msg) status = PY(Py_InitializeFromConfig)(&config);
    PY(PyConfig_Clear)(&config);
    if (status.err_msg) return complain("Python does not start", status.err_msg);
    struct sigaction interrupt; /* the first import of this module takes over SIGINT */
    sigaction(SIGINT, NULL, &interrupt);
    PY(PyImport_ImportModule)("_signal");
    sigaction(SIGINT, &interrupt, NULL);
    PY(PyEval_SaveThread)();
    return embedded = true;
}

static void run_python(const char *script) {
    PyGILState_STATE state = PY(PyGILState_Ensure)();
    PY(PyRun_SimpleStringFlags)(script, NULL);
    PY(PyGILState_Release)(state);
}

/* The threads of the runtime descend from this one, and inherit its floating-point mode. */
static void *boot(void *hosted) {
    fesetenv(FE_DFL_ENV);
    if (hosted || embed_python()) {
        static uintptr_t links[11]; /* `Shim` of shim.py */
        const uintptr_t values[] = {
            embedded, bell = eventfd(0, EFD_CLOEXEC), (uintptr_t)dispatch, (uintptr_t)entries,
            (uintptr_t)open_queue, (uintptr_t)close_queue, (uintptr_t)take, (uintptr_t)answer,
            (uintptr_t)answer_and_take, (uintptr_t)stop_listening, (uintptr_t)write_output,
        };
        char script[sizeof BOOT_SCRIPT + 64];
        snprintf(script, sizeof script, "exec(%s, {'links': %p})", BOOT_SCRIPT,
                 memcpy(links, values, sizeof links));
        run_python(script);
    }
    sem_post(&started);
    if (embedded) { /* To Python, this is the main thread. It is never finalised. */
        while (sem_wait(&exiting)) continue;
        run_python("import atexit; atexit._run_exitfuncs()");
        sem_post(&finished);
    }
    return NULL;
}

/* Ending. A Python host ends the runtime from its own atexit; these are for the others. */

static void await_at_exit(sem_t *done) {
    struct timespec deadline = {.tv_sec = time(NULL) + EXIT_SECONDS};
    while (sem_timedwait(done, &deadline) && errno == EINTR) continue;
}

static void stop_work(void *unused) {
    struct call *call = calloc(1, sizeof *call); /* never freed: the answer may come late */
    if (!call) return;
    call->entry = STOP_WORK;
    sem_init(&call->answered, 0, 0);
    if (post(call)) await_at_exit(&call->answered);
}

/* This comes after the host's exit handlers, which may still use OpenCL. */
__attribute__((destructor)) static void end_python(void) {
    if (!embedded) return;
    sem_post(&exiting);
    await_at_exit(&finished);
}

/* Work in flight must stop before exit destroys the static objects of LLVM, which is loaded after
 * us and so is destroyed before our atexit. Only a thread's own destructors come earlier. */
static void watch_main_thread(void) {
    extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak));
    if (__cxa_thread_atexit_impl && syscall(SYS_gettid) == getpid())
        __cxa_thread_atexit_impl(stop_work, NULL, &server);
}

static void stop_work_at_exit(void) { stop_work(NULL); }

static void disown(void) {
    forked |= serving;
    serving = embedded = false;
}

static void boot_and_wait(void) {
    pthread_t thread;
    sem_init(&started, 0, 0);
    sem_init(&exiting, 0, 0);
    sem_init(&finished, 0, 0);
    if (pthread_create(&thread, NULL, boot, own_state)) return;
    pthread_detach(thread);
    while (sem_wait(&started)) continue;
    pthread_atfork(NULL, NULL, disown);
    if (embedded) atexit(stop_work_at_exit);
}

static void find_host_python(void) {
    if (!PY(Py_IsInitialized) || !PY(Py_IsInitialized)()) return;
    release_gil = PY(PyEval_SaveThread);
    restore_gil = PY(PyEval_RestoreThread);
    own_state = PY(PyGILState_GetThisThreadState);
    running_state = dlsym(python, "PyThreadState_GetUnchecked"); /* from Python 3.13 */
    if (!running_state) running_state = dlsym(python, "_PyThreadState_UncheckedGet");
}

static void start(void) {
    static pthread_once_t looked = PTHREAD_ONCE_INIT, booted = PTHREAD_ONCE_INIT;
    static atomic_bool ready;
    static _Thread_local bool known;
    if (!ready) {
        pthread_once(&looked, find_host_python);
        PyThreadState *state = leave_python();
        pthread_once(&booted, boot_and_wait);
        return_to_python(state);
        ready = true;
    }
    if (!known && embedded) watch_main_thread();
    known = true;
}
