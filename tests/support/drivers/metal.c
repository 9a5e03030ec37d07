/* A stand-in for both Metal.framework and the Objective-C runtime, with one GPU whose family is
 * FAKE_METAL_FAMILY: 9 for an M3, 0 for an Intel Mac. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static char object[] = "Apple Fake";

void* MTLCopyAllDevices(void) {
    return object;
}

const char* sel_registerName(const char* name) {
    return name;
}

intptr_t objc_msgSend(void* receiver, const char* selector, long argument) {
    if (strcmp(selector, "count") == 0) {
        return 1;
    }
    if (strcmp(selector, "supportsFamily:") == 0) {
        return (argument > 1000 && argument <= 1000 + atol(getenv("FAKE_METAL_FAMILY"))) ||
               argument == 5001;
    }
    if (strcmp(selector, "recommendedMaxWorkingSetSize") == 0) {
        return (intptr_t)24 << 30;
    }
    if (strcmp(selector, "objectAtIndex:") == 0 || strcmp(selector, "name") == 0 ||
        strcmp(selector, "UTF8String") == 0) {
        return (intptr_t)receiver;
    }
    abort();
}
