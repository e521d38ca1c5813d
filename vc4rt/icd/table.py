"""Every entry point with its signature. Both the C functions and their decoding come from here."""

from __future__ import annotations

from typing import NamedTuple

HANDLES = ("platform", "device", "context", "queue", "mem", "sampler", "program", "kernel", "event")

# Each kind of parameter stands for one or more C parameters.
C_TYPES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(HANDLES, ("void *",)),
    "ptr": ("void *",),
    "int": ("int32_t",),
    "uint": ("uint32_t",),
    "bits": ("uint64_t",),
    "size": ("size_t",),
    "list": ("uint32_t", "void *"),  # a count and that many pointers
    "room": ("uint32_t", "void *", "void *"),  # for a list of results, and for their count
    "query": ("uint32_t", "size_t", "void *", "void *"),  # a name, room for its value and size
    "events": ("uint32_t", "void *", "void *"),  # a wait list, and room for the new event
}

# The dispatch table, in the order of cl_icd.h. A function returns its status unless it is marked:
# "object" returns a pointer and has a last parameter for the status; "pointer" has none.
_DISPATCH = """
clGetPlatformIDs                    room
clGetPlatformInfo                   platform query
clGetDeviceIDs                      platform bits room
clGetDeviceInfo                     device query
clCreateContext                     ptr list ptr ptr -> object
clCreateContextFromType             ptr bits ptr ptr -> object
clRetainContext                     context
clReleaseContext                    context
clGetContextInfo                    context query
clCreateCommandQueue                context device bits -> object
clRetainCommandQueue                queue
clReleaseCommandQueue               queue
clGetCommandQueueInfo               queue query
clSetCommandQueueProperty           queue
clCreateBuffer                      context bits size ptr -> object
clCreateImage2D                     context bits ptr size size size ptr -> object
clCreateImage3D                     context bits ptr size size size size size ptr -> object
clRetainMemObject                   mem
clReleaseMemObject                  mem
clGetSupportedImageFormats          context bits uint room
clGetMemObjectInfo                  mem query
clGetImageInfo                      mem query
clCreateSampler                     context uint uint uint -> object
clRetainSampler                     sampler
clReleaseSampler                    sampler
clGetSamplerInfo                    sampler query
clCreateProgramWithSource           context list ptr -> object
clCreateProgramWithBinary           context list ptr ptr ptr -> object
clRetainProgram                     program
clReleaseProgram                    program
clBuildProgram                      program list ptr ptr ptr
clUnloadCompiler
clGetProgramInfo                    program query
clGetProgramBuildInfo               program device query
clCreateKernel                      program ptr -> object
clCreateKernelsInProgram            program room
clRetainKernel                      kernel
clReleaseKernel                     kernel
clSetKernelArg                      kernel uint size ptr
clGetKernelInfo                     kernel query
clGetKernelWorkGroupInfo            kernel ptr query
clWaitForEvents                     list
clGetEventInfo                      event query
clRetainEvent                       event
clReleaseEvent                      event
clGetEventProfilingInfo             event query
clFlush                             queue
clFinish                            queue
clEnqueueReadBuffer                 queue mem uint size size ptr events
clEnqueueWriteBuffer                queue mem uint size size ptr events
clEnqueueCopyBuffer                 queue mem mem size size size events
clEnqueueReadImage                  queue ptr uint ptr ptr size size ptr events
clEnqueueWriteImage                 queue ptr uint ptr ptr size size ptr events
clEnqueueCopyImage                  queue ptr ptr ptr ptr ptr events
clEnqueueCopyImageToBuffer          queue ptr ptr ptr ptr size events
clEnqueueCopyBufferToImage          queue ptr ptr size ptr ptr events
clEnqueueMapBuffer                  queue mem uint bits size size events -> object
clEnqueueMapImage                   queue ptr uint bits ptr ptr ptr ptr events -> object
clEnqueueUnmapMemObject             queue mem ptr events
clEnqueueNDRangeKernel              queue kernel uint ptr ptr ptr events
clEnqueueTask                       queue kernel events
clEnqueueNativeKernel               queue
clEnqueueMarker                     queue ptr
clEnqueueWaitForEvents              queue list
clEnqueueBarrier                    queue
clGetExtensionFunctionAddress       ptr -> pointer
clCreateFromGLBuffer                context bits uint -> object
clCreateFromGLTexture2D             context bits uint int uint -> object
clCreateFromGLTexture3D             context bits uint int uint -> object
clCreateFromGLRenderbuffer          context bits uint -> object
clGetGLObjectInfo
clGetGLTextureInfo
clEnqueueAcquireGLObjects
clEnqueueReleaseGLObjects
clGetGLContextInfoKHR
clGetDeviceIDsFromD3D10KHR
clCreateFromD3D10BufferKHR          -> pointer
clCreateFromD3D10Texture2DKHR       -> pointer
clCreateFromD3D10Texture3DKHR       -> pointer
clEnqueueAcquireD3D10ObjectsKHR
clEnqueueReleaseD3D10ObjectsKHR
clSetEventCallback                  event int ptr ptr
clCreateSubBuffer                   mem bits uint ptr -> object
clSetMemObjectDestructorCallback    mem ptr ptr
clCreateUserEvent                   context -> object
clSetUserEventStatus                event int
clEnqueueReadBufferRect             queue mem uint ptr ptr ptr size size size size ptr events
clEnqueueWriteBufferRect            queue mem uint ptr ptr ptr size size size size ptr events
clEnqueueCopyBufferRect             queue mem mem ptr ptr ptr size size size size events
clCreateSubDevicesEXT
clRetainDeviceEXT
clReleaseDeviceEXT
clCreateEventFromGLsyncKHR          context ptr -> object
clCreateSubDevices                  device
clRetainDevice                      device
clReleaseDevice                     device
clCreateImage                       context bits ptr ptr ptr -> object
clCreateProgramWithBuiltInKernels   context list ptr -> object
clCompileProgram                    program list ptr list ptr ptr ptr
clLinkProgram                       context list ptr list ptr ptr -> object
clUnloadPlatformCompiler            platform
clGetKernelArgInfo                  kernel uint query
clEnqueueFillBuffer                 queue mem ptr size size size events
clEnqueueFillImage                  queue ptr ptr ptr ptr events
clEnqueueMigrateMemObjects          queue list bits events
clEnqueueMarkerWithWaitList         queue events
clEnqueueBarrierWithWaitList        queue events
clGetExtensionFunctionAddressForPlatform platform ptr -> pointer
clCreateFromGLTexture               context bits uint int uint -> object
clGetDeviceIDsFromD3D11KHR
clCreateFromD3D11BufferKHR          -> pointer
clCreateFromD3D11Texture2DKHR       -> pointer
clCreateFromD3D11Texture3DKHR       -> pointer
clCreateFromDX9MediaSurfaceKHR      -> pointer
clEnqueueAcquireD3D11ObjectsKHR
clEnqueueReleaseD3D11ObjectsKHR
clGetDeviceIDsFromDX9MediaAdapterKHR
clEnqueueAcquireDX9MediaSurfacesKHR
clEnqueueReleaseDX9MediaSurfacesKHR
clCreateFromEGLImageKHR             context ptr ptr bits ptr -> object
clEnqueueAcquireEGLObjectsKHR
clEnqueueReleaseEGLObjectsKHR
clCreateEventFromEGLSyncKHR         context ptr ptr -> object
clCreateCommandQueueWithProperties  context device ptr -> object
clCreatePipe                        context bits uint uint ptr -> object
clGetPipeInfo
clSVMAlloc                          -> pointer
clSVMFree
clEnqueueSVMFree
clEnqueueSVMMemcpy
clEnqueueSVMMemFill
clEnqueueSVMMap
clEnqueueSVMUnmap
clCreateSamplerWithProperties       context ptr -> object
clSetKernelArgSVMPointer
clSetKernelExecInfo
clGetKernelSubGroupInfoKHR
clCloneKernel                       kernel -> object
clCreateProgramWithIL               context ptr size -> object
clEnqueueSVMMigrateMem
clGetDeviceAndHostTimer
clGetHostTimer
clGetKernelSubGroupInfo
clSetDefaultDeviceCommandQueue
clSetProgramReleaseCallback
clSetProgramSpecializationConstant
clCreateBufferWithProperties        context ptr bits size ptr -> object
clCreateImageWithProperties         context ptr bits ptr ptr ptr -> object
clSetContextDestructorCallback
clGetKernelSuggestedLocalWorkSize
"""
# Those that a program finds by name.
_EXTENSIONS = """
clIcdGetPlatformIDsKHR              room
clCreateProgramWithILKHR            context ptr size -> object
clTrackLiveObjectsAltera            platform
clReportLiveObjectsAltera           platform ptr ptr
"""


class Entry(NamedTuple):
    """A call that is always refused lists only the parameters that its refusal needs."""

    name: str
    kinds: tuple[str, ...]
    returns: str  # "status", "object" or "pointer"


def _parse(table: str) -> tuple[Entry, ...]:
    rows = (line.partition("-> ") for line in table.strip().splitlines())
    return tuple(
        Entry(left.split()[0], tuple(left.split()[1:]), returns or "status")
        for left, _, returns in rows
    )


DISPATCH = _parse(_DISPATCH)
EXTENSIONS = _parse(_EXTENSIONS)
ENTRIES = DISPATCH + EXTENSIONS  # a call names its entry by its place in here
