// Fills a buffer on one queue and reads it on another. The argument names the bug, if there is one.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    const char *bug = argc > 1 ? argv[1] : "";
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue writer = clCreateCommandQueue(context, device, 0, NULL);
    cl_command_queue reader = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(int), NULL, NULL);

    int seven = 7, got = 0;
    cl_event before;
    clEnqueueFillBuffer(writer, buffer, &seven, sizeof seven, 0, sizeof seven, 0, NULL, &before);
    if (!strcmp(bug, "deadlock")) before = clCreateUserEvent(context, NULL);
    cl_uint waits = strcmp(bug, "race") != 0;
    cl_int status = clEnqueueReadBuffer(reader, buffer, CL_TRUE, 0, sizeof got, &got, waits,
                                        waits ? &before : NULL, NULL);
    printf("read %d with status %d\n", got, status);
    return got != seven;
}
