/* What an inference server already has: device memory and a stream. This is for the CPU and CUDA,
 * and opens the CUDA driver at run time so that it builds without a toolkit. A failure exits. */
#ifndef MEMORY_H
#define MEMORY_H

#include <stddef.h>
#include <stdint.h>

/* Returns a new stream; NULL on the CPU. */
void* start_device(int32_t device_type);
/* Both are ordered on that stream. `download` waits for it. */
void* upload(void* values, size_t bytes);
void download(void* values, const void* memory, size_t bytes);

#endif
