#include "memory.h"

#include <dlfcn.h>
#include <khub/khub.h>
#include <stdio.h>
#include <stdlib.h>

static void* driver;
static void* stream;

static void require(int condition, const char* what) {
    if (!condition) {
        fprintf(stderr, "error: %s failed\n", what);
        exit(1);
    }
}

static void* driver_function(const char* name) {
    void* function = dlsym(driver, name);
    require(function != NULL, name);
    return function;
}

#define DRIVER(name, types, ...) \
    require(((int(*) types)driver_function(name))(__VA_ARGS__) == 0, name)

void* start_device(int32_t device_type) {
    if (device_type == KHUB_DEVICE_CPU) {
        return NULL;
    }
    require(device_type == KHUB_DEVICE_CUDA, "finding memory for this device");
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    require(driver != NULL, "loading libcuda.so.1");
    int device = 0;
    void* context = NULL;
    const unsigned non_blocking = 1;
    DRIVER("cuInit", (unsigned), 0);
    DRIVER("cuDeviceGet", (int*, int), &device, 0);
    DRIVER("cuDevicePrimaryCtxRetain", (void**, int), &context, device);
    DRIVER("cuCtxSetCurrent", (void*), context);
    DRIVER("cuStreamCreate", (void**, unsigned), &stream, non_blocking);
    return stream;
}

void* upload(void* values, size_t bytes) {
    if (driver == NULL) {
        return values;
    }
    void* memory = NULL;
    DRIVER("cuMemAlloc_v2", (void**, size_t), &memory, bytes);
    DRIVER("cuMemcpyHtoDAsync_v2", (void*, const void*, size_t, void*), memory, values, bytes,
           stream);
    return memory;
}

void download(void* values, const void* memory, size_t bytes) {
    if (driver != NULL) {
        DRIVER("cuMemcpyDtoHAsync_v2", (void*, const void*, size_t, void*), values, memory, bytes,
               stream);
        DRIVER("cuStreamSynchronize", (void*), stream);
    }
}
