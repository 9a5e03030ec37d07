/* A stand-in for the Level Zero loader. FAKE_ZE_GPUS lists `PCI_ID:IP_VERSION:INTEGRATED`, as in
 * `e20b:20.1.0:0`; with none, there is no driver. It fills the properties by their offsets. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { max_gpus = 8, uninitialized = 0x78000001 };

static struct Gpu {
    uint32_t id, major, minor, revision, integrated;
} gpus[max_gpus];
static uint32_t gpu_count;

int zeInit(uint32_t flags) {
    const char* rest = getenv("FAKE_ZE_GPUS");
    int used = 0;
    for (struct Gpu* gpu = gpus; rest != NULL && gpu_count < max_gpus &&
                                 sscanf(rest, "%x:%u.%u.%u:%u%n", &gpu->id, &gpu->major,
                                        &gpu->minor, &gpu->revision, &gpu->integrated, &used) == 5;
         ++gpu, ++gpu_count) {
        rest += used;
    }
    return flags == 1 && gpu_count > 0 ? 0 : uninitialized;
}

int zeDriverGet(uint32_t* count, void** drivers) {
    *count = 1;
    if (drivers != NULL) {
        drivers[0] = gpus;
    }
    return 0;
}

int zeDeviceGet(void* driver, uint32_t* count, void** devices) {
    *count = gpu_count;
    for (uint32_t index = 0; devices != NULL && index < gpu_count; ++index) {
        devices[index] = (struct Gpu*)driver + index;
    }
    return 0;
}

int zeDeviceGetProperties(const struct Gpu* gpu, uint32_t* properties) {
    uint32_t* chained = NULL;
    memcpy(&chained, &properties[2], sizeof chained);
    if (properties[0] != 3) {
        return uninitialized;
    }
    properties[4] = 1;
    properties[5] = 0x8086;
    properties[6] = gpu->id;
    properties[7] = gpu->integrated;
    snprintf((char*)properties + 112, 256, "Fake Arc %x", gpu->id);
    if (chained != NULL && chained[0] == 0x1000f) {
        chained[4] = gpu->major << 22 | gpu->minor << 14 | gpu->revision;
    }
    return 0;
}
