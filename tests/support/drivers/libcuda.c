/* A stand-in for NVIDIA's driver library. FAKE_CUDA_GPUS lists capabilities (`9.0 8.6`),
 * FAKE_CUDA_LEVEL is the driver's (`13000`), and FAKE_CUDA_INIT is what cuInit does: an error code,
 * `crash` or `hang`. Each start appends a line to FAKE_CUDA_LOG. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { max_gpus = 16, invalid_value = 1, not_initialized = 3, no_device = 100 };

static int majors[max_gpus], minors[max_gpus], visible[max_gpus], visible_count = -1;

static const char* setting(const char* name) {
    return getenv(name) != NULL ? getenv(name) : "";
}

int cuInit(unsigned flags) {
    (void)flags;
    FILE* log = fopen(setting("FAKE_CUDA_LOG"), "a");
    if (log != NULL) {
        fputs("cuInit\n", log);
        fclose(log);
    }
    puts("a banner that the driver prints");
    fflush(stdout);

    const char* init = setting("FAKE_CUDA_INIT");
    if (strcmp(init, "crash") == 0) {
        raise(SIGSEGV);
    }
    while (strcmp(init, "hang") == 0) {
        pause();
    }
    if (atoi(init) != 0) {
        return atoi(init);
    }

    int count = 0;
    int used = 0;
    for (const char* rest = setting("FAKE_CUDA_GPUS");
         count < max_gpus && sscanf(rest, "%d.%d%n", &majors[count], &minors[count], &used) == 2;
         rest += used) {
        visible[count] = count;
        ++count;
    }
    visible_count = count;
    const char* list = getenv("CUDA_VISIBLE_DEVICES");
    if (list != NULL) {
        int index = 0;
        for (visible_count = 0; visible_count < count && sscanf(list, "%d%n", &index, &used) == 1 &&
                                index >= 0 && index < count;
             list += used + (list[used] == ',')) {
            visible[visible_count++] = index;
        }
    }
    return visible_count > 0 ? 0 : no_device;
}

int cuDriverGetVersion(int* level) {
    *level = atoi(setting("FAKE_CUDA_LEVEL"));
    return 0;
}

int cuDeviceGetCount(int* count) {
    *count = visible_count;
    return visible_count < 0 ? not_initialized : 0;
}

int cuDeviceGet(int* device, int index) {
    *device = visible[index];
    return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
    snprintf(name, (size_t)size, "Fake GPU %d", device);
    return 0;
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
    *bytes = (size_t)(80 + device) << 30;
    return 0;
}

/* A GPU of capability 0.0 has fallen off the bus. */
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    if (majors[device] == 0) {
        return 999;
    }
    switch (attribute) {
        case 16:
            *value = 132;
            return 0;
        case 18:
            *value = majors[device] == 8 && minors[device] == 7;
            return 0;
        case 75:
            *value = majors[device];
            return 0;
        case 76:
            *value = minors[device];
            return 0;
        default:
            return invalid_value;
    }
}
