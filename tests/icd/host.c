/* A C host. Its argument names the scenario, which ends with status 0 if all is well. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <assert.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) assert((call) == CL_SUCCESS)

static const char *source =
    "__kernel void add(__global int *p) { *p += 1; }\n"
    "__kernel void say(__global int *p) { printf(\"kernel %d\\n\", *p); }\n"
    "__kernel void stray(__global int *p) { p[1 << 24] = 1; }\n"
    "__kernel void spin(volatile __global int *p) { while (*p != -1); }\n";
static cl_device_id device;
static cl_context context;
static cl_program program;
static cl_command_queue queue;
static cl_mem counter;
static void (*on_error)(const char *, const void *, size_t, void *);

static cl_mem new_counter(void) {
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(int), &(int){0}, NULL);
}

static void open_device(void) {
    OK(clGetDeviceIDs(NULL, CL_DEVICE_TYPE_GPU, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, on_error, NULL, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, getenv("OPTIONS"), NULL, NULL));
    queue = clCreateCommandQueue(context, device, 0, NULL);
    counter = new_counter();
}

static cl_event launch(cl_command_queue on, const char *name, cl_mem mem) {
    cl_event event;
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    OK(clSetKernelArg(kernel, 0, sizeof mem, &mem));
    OK(clEnqueueTask(on, kernel, 0, NULL, &event));
    OK(clReleaseKernel(kernel));
    return event;
}

static int value_of(cl_command_queue on, cl_mem mem) {
    int value;
    OK(clEnqueueReadBuffer(on, mem, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    return value;
}

static void *count(void *unused) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_device);
    cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem mem = new_counter();
    for (int i = 1; i <= 25; i++) {
        OK(clReleaseEvent(launch(own, "add", mem)));
        OK(clReleaseEvent(launch(queue, "add", counter)));
        assert(value_of(own, mem) == i);
    }
    return NULL;
}

static void threads(void) {
    pthread_t all[8];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    for (int i = 0; i < 8; i++) pthread_create(&all[i], &small, count, NULL);
    for (int i = 0; i < 8; i++) pthread_join(all[i], NULL);
    assert(value_of(queue, counter) == 8 * 25);
}

static void ignore(int number) {}

static void settings(void) {
    struct sigaction before[32], after;
    sigset_t blocked;
    signal(SIGALRM, ignore);
    signal(SIGCHLD, SIG_IGN);
    for (int number = 1; number < 32; number++) sigaction(number, NULL, &before[number]);
    fesetround(FE_UPWARD);
    feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
    ualarm(1000, 1000);
    open_device();
    launch(queue, "add", counter);
    assert(value_of(queue, counter) == 1);
    for (int number = 1; number < 32; number++) {
        sigaction(number, NULL, &after);
        assert(after.sa_handler == before[number].sa_handler);
    }
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    assert(sigisemptyset(&blocked));
    assert(fegetround() == FE_UPWARD && fegetexcept() == (FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW));
    assert(!strcmp(setlocale(LC_ALL, NULL), "C") && !getenv("LC_CTYPE"));
}

static void output(void) {
    open_device();
    puts("before");
    launch(queue, "say", counter);
    OK(clFinish(queue));
    puts("after");
}

static sem_t told;

static void tell(const char *message, const void *detail, size_t size, void *data) {
    puts(message);
    sem_post(&told);
}

static void fault(void) {
    open_device();
    cl_event event = launch(queue, "stray", counter);
    assert(clWaitForEvents(1, &event) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    launch(queue, "add", counter);
    assert(value_of(queue, counter) == 1);
}

static void fault_with_callback(void) {
    sem_init(&told, 0, 0);
    on_error = tell;
    fault();
    sem_wait(&told);
}

static void forked(void) {
    int status;
    open_device();
    if (!fork()) {
        assert(!new_counter());
        OK(clReleaseMemObject(counter));
        exit(0);
    }
    wait(&status);
    assert(status == 0 && value_of(queue, counter) == 0);
}

static void never(cl_event event, cl_int status, void *data) { abort(); }

static void release_all(void) {
    OK(clReleaseMemObject(counter));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
}

static void start_endless_work(void) {
    cl_int status;
    cl_event event = launch(queue, "spin", counter);
    OK(clSetEventCallback(event, CL_COMPLETE, never, NULL));
    do OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    while (status > CL_RUNNING);
}

static void exit_in_flight(void) {
    int on_stack;
    atexit(release_all);
    open_device();
    start_endless_work();
    OK(clEnqueueReadBuffer(queue, counter, CL_FALSE, 0, sizeof(int), &on_stack, 0, NULL, NULL));
}

static void leave(cl_event event, cl_int status, void *data) { exit(0); }

static void exit_in_callback(void) {
    open_device();
    cl_event added = launch(queue, "add", counter);
    start_endless_work();
    OK(clSetEventCallback(added, CL_COMPLETE, leave, NULL));
    for (;;) pause();
}

static void read_last(void) { printf("%d\n", value_of(queue, counter)); }

static void use_at_exit(void) {
    atexit(read_last);
    open_device();
    launch(queue, "add", counter);
    OK(clFinish(queue));
}

static void interrupted(void) {
    signal(SIGINT, SIG_DFL); /* a shell may have set it to be ignored */
    open_device();
    start_endless_work();
    kill(getpid(), SIGINT);
    clFinish(queue);
}

int main(int argc, char **argv) {
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(threads);
    SCENARIO(settings);
    SCENARIO(output);
    SCENARIO(fault);
    SCENARIO(fault_with_callback);
    SCENARIO(forked);
    SCENARIO(exit_in_flight);
    SCENARIO(exit_in_callback);
    SCENARIO(use_at_exit);
    SCENARIO(interrupted);
    return 2;
}
