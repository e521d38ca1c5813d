/* y = a * x + y, in plain OpenCL. Nothing here knows of vc4rt.
 *
 *     vc4rt icd install --dir vendors
 *     cc examples/c_saxpy.c -o saxpy -lOpenCL
 *     OCL_ICD_VENDORS=$PWD/vendors ./saxpy
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 4096 };

static const char *source =
    "__kernel void saxpy(float a, __global const float *x, __global float *y) {\n"
    "    size_t i = get_global_id(0);\n"
    "    y[i] += a * x[i];\n"
    "}\n";

static void check(cl_int status, const char *doing) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s failed with code %d\n", doing, status);
    exit(EXIT_FAILURE);
}

int main(void) {
    static float x[N], y[N];
    const float a = 2;
    for (int i = 0; i < N; i++) x[i] = i, y[i] = 1;

    cl_int status;
    cl_platform_id platform;
    cl_device_id device;
    char name[128];
    check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL), "finding a device");
    check(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL), "asking its name");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "opening it");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "making a queue");

    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "making a program");
    if ((status = clBuildProgram(program, 0, NULL, "", NULL, NULL))) {
        static char log[1 << 16];
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        fputs(log, stderr);
    }
    check(status, "building it");
    cl_kernel kernel = clCreateKernel(program, "saxpy", &status);
    check(status, "making a kernel");

    cl_mem xs = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof x, x, &status);
    check(status, "copying x");
    cl_mem ys = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof y, y, &status);
    check(status, "copying y");
    check(clSetKernelArg(kernel, 0, sizeof a, &a), "setting a");
    check(clSetKernelArg(kernel, 1, sizeof xs, &xs), "setting x");
    check(clSetKernelArg(kernel, 2, sizeof ys, &ys), "setting y");
    size_t items = N;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL), "launching");
    check(clEnqueueReadBuffer(queue, ys, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL), "reading y");

    int right = 0;
    for (int i = 0; i < N; i++) right += y[i] == a * i + 1;
    printf("%d of %d results are right on %s\n", right, N, name);

    clReleaseMemObject(xs);
    clReleaseMemObject(ys);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return right == N ? EXIT_SUCCESS : EXIT_FAILURE;
}
