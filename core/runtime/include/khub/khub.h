/* libkhub: calls installed tvm-ffi kernels, with no Python and no network. See docs/c-api.md.
 *
 * Any thread may call any function, and several may call one kernel at once. A function that
 * fails returns its status, and leaves a message for `khub_last_error`. */
#ifndef KHUB_KHUB_H
#define KHUB_KHUB_H

#include <stddef.h>
#include <stdint.h>

#define KHUB_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum khub_status {
    KHUB_OK = 0,
    KHUB_ERROR_OTHER = 1,
    /* A null pointer, a malformed tensor, a bad spec, target or file. */
    KHUB_ERROR_INVALID = 2,
    /* The kernel is not installed, or has no such operation. */
    KHUB_ERROR_NOT_FOUND = 3,
    /* The kernel has no tvm-ffi build that runs on the target. */
    KHUB_ERROR_NO_BUILD = 4,
    /* The kernel's files changed, differ from the lock, or are denied. */
    KHUB_ERROR_INTEGRITY = 5,
    /* The kernel's library, or libtvm_ffi.so, does not load. */
    KHUB_ERROR_LOAD = 6,
    /* These three refuse a call before the kernel runs. */
    KHUB_ERROR_SIGNATURE = 7,
    KHUB_ERROR_DEVICE = 8,
    KHUB_ERROR_TASK = 9,
    /* The kernel itself raised an error. */
    KHUB_ERROR_KERNEL = 10
} khub_status;

KHUB_API const char* khub_version(void);
/* The message of this thread's last failure. The string is valid until the next failure. */
KHUB_API const char* khub_last_error(void);

/* Tensors ------------------------------------------------------------------------------------
 *
 * These three have the layout of DLPack's DLDevice, DLDataType and DLTensor in all its versions,
 * so a pointer to one of those may be cast. */

typedef struct khub_device {
    int32_t type;
    int32_t id;
} khub_device;

typedef struct khub_dtype {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} khub_dtype;

typedef struct khub_tensor {
    void* data;
    khub_device device;
    int32_t ndim;
    khub_dtype dtype;
    const int64_t* shape;
    /* In elements. NULL means compact and row-major. */
    const int64_t* strides;
    uint64_t byte_offset;
} khub_tensor;

enum {
    KHUB_DEVICE_CPU = 1,
    KHUB_DEVICE_CUDA = 2,
    KHUB_DEVICE_CUDA_HOST = 3,
    KHUB_DEVICE_OPENCL = 4,
    KHUB_DEVICE_VULKAN = 7,
    KHUB_DEVICE_METAL = 8,
    KHUB_DEVICE_VPI = 9,
    KHUB_DEVICE_ROCM = 10,
    KHUB_DEVICE_ROCM_HOST = 11,
    KHUB_DEVICE_EXT_DEV = 12,
    KHUB_DEVICE_CUDA_MANAGED = 13,
    KHUB_DEVICE_ONEAPI = 14,
    KHUB_DEVICE_WEBGPU = 15,
    KHUB_DEVICE_HEXAGON = 16,
    KHUB_DEVICE_MAIA = 17,
    KHUB_DEVICE_TRN = 18
};

#define KHUB_DTYPE_NAME_SIZE 32

/* `cuda`, `rocm_host`. NULL for a number that DLPack has not assigned. */
KHUB_API const char* khub_device_type_name(int32_t type);
KHUB_API khub_status khub_device_type_parse(const char* name, int32_t* type);
/* `float32`, `bfloat16`, `float8_e4m3fn`; with lanes, `float16x4` and `float4_e2m1fnx2`. */
KHUB_API khub_status khub_dtype_name(khub_dtype dtype, char name[KHUB_DTYPE_NAME_SIZE]);
KHUB_API khub_status khub_dtype_parse(const char* name, khub_dtype* dtype);

/* Arguments and results ---------------------------------------------------------------------- */

typedef enum khub_kind {
    KHUB_NONE = 0,
    KHUB_INT = 1,
    KHUB_BOOL = 2,
    KHUB_FLOAT = 3,
    KHUB_STRING = 4,
    KHUB_TENSOR = 5,
    KHUB_DTYPE = 6,
    KHUB_DEVICE = 7,
    KHUB_POINTER = 8,
    /* Also used for tuples. */
    KHUB_LIST = 9
} khub_kind;

/* An argument borrows what it points to during the call. A result owns what it points to. */
typedef struct khub_value {
    /* A khub_kind. */
    int32_t kind;
    /* A list's length. */
    uint32_t count;
    union {
        /* Also holds a bool. */
        int64_t integer;
        double real;
        const char* string;
        const khub_tensor* tensor;
        khub_dtype dtype;
        khub_device device;
        void* pointer;
        const struct khub_value* items;
    } as;
    /* Private to libkhub; NULL in a value that you make. */
    void* owner;
} khub_value;

static inline khub_value khub_none(void) {
    const khub_value value = {KHUB_NONE, 0, {0}, NULL};
    return value;
}

#define KHUB_DEFINE_VALUE(name, type, its_kind, member) \
    static inline khub_value name(type content) {       \
        khub_value value = khub_none();                 \
        value.kind = (its_kind);                        \
        value.as.member = content;                      \
        return value;                                   \
    }
KHUB_DEFINE_VALUE(khub_int, int64_t, KHUB_INT, integer)
KHUB_DEFINE_VALUE(khub_bool, int, KHUB_BOOL, integer)
KHUB_DEFINE_VALUE(khub_float, double, KHUB_FLOAT, real)
KHUB_DEFINE_VALUE(khub_string, const char*, KHUB_STRING, string)
KHUB_DEFINE_VALUE(khub_tensor_value, const khub_tensor*, KHUB_TENSOR, tensor)
KHUB_DEFINE_VALUE(khub_dtype_value, khub_dtype, KHUB_DTYPE, dtype)
KHUB_DEFINE_VALUE(khub_device_value, khub_device, KHUB_DEVICE, device)
KHUB_DEFINE_VALUE(khub_pointer, void*, KHUB_POINTER, pointer)
#undef KHUB_DEFINE_VALUE

static inline khub_value khub_list(const khub_value* items, uint32_t count) {
    khub_value value = khub_none();
    value.kind = KHUB_LIST;
    value.count = count;
    value.as.items = items;
    return value;
}

/* Frees what a result owns, including a list's items, and sets its kind to KHUB_NONE. */
KHUB_API void khub_value_release(khub_value* result);

/* Targets ------------------------------------------------------------------------------------ */

typedef struct khub_target khub_target;

/* `spec` is what `khub --target` takes. NULL means `KHUB_TARGET`, else this machine, probed. */
KHUB_API khub_status khub_target_create(const char* spec, khub_target** target);
/* A target that is still on a stack stays alive until it is popped. */
KHUB_API void khub_target_free(khub_target* target);
/* Returns `{"targets": [...]}`. The string is valid as long as the target is. */
KHUB_API const char* khub_target_json(const khub_target* target);

/* Each thread has a stack of targets. Only the one on top can be popped. */
KHUB_API khub_status khub_target_push(const khub_target* target);
KHUB_API khub_status khub_target_pop(const khub_target* target);
/* The top of this thread's stack, or NULL. */
KHUB_API const khub_target* khub_target_current(void);

/* Kernels ------------------------------------------------------------------------------------ */

typedef struct khub_kernel khub_kernel;
typedef struct khub_operation khub_operation;

/* In both option structs, set `size` to the struct's size and zero the members you do not use. */
typedef struct khub_open_options {
    size_t size;
    /* NULL means the current target, else as for `khub_target_create(NULL, ...)`. */
    const khub_target* target;
    /* A folder with a khub.lock, which must then pin the kernel. */
    const char* project;
    /* The same as khub's `--backend`, `--cache` and `--python`. */
    const char* backend;
    const char* cache;
    const char* python;
    /* The path of libtvm_ffi.so. */
    const char* tvm_ffi;
} khub_open_options;

/* `spec` is `[owner/]name[@version]`, or a folder of builds. `options` may be NULL. */
KHUB_API khub_status khub_kernel_open(const char* spec, const khub_open_options* options,
                                      khub_kernel** kernel);
/* Invalidates the kernel's operations and strings. Its library stays loaded, so results stay
 * valid. */
KHUB_API void khub_kernel_close(khub_kernel* kernel);

KHUB_API const char* khub_kernel_variant(const khub_kernel* kernel);
KHUB_API const char* khub_kernel_path(const khub_kernel* kernel);
/* The KHUB_DEVICE_ number of the device type that the kernel's tensors must be on. */
KHUB_API int32_t khub_kernel_device_type(const khub_kernel* kernel);

/* Operations are sorted by name. NULL beyond the last. */
KHUB_API const khub_operation* khub_kernel_operation(const khub_kernel* kernel, size_t index);
KHUB_API khub_status khub_kernel_find(const khub_kernel* kernel, const char* name,
                                      const khub_operation** operation);
KHUB_API const char* khub_operation_name(const khub_operation* operation);
/* The operation's overloads as Torch schemas, in the order in which they are tried. NULL beyond
 * the last. */
KHUB_API const char* khub_operation_signature(const khub_operation* operation, size_t index);

/* Calls -------------------------------------------------------------------------------------- */

/* The sizes of one call, for a build that requires `LaunchLimits` or `WorkspaceCheck`. */
typedef struct khub_task {
    /* In these two arrays, 0 counts as 1. */
    uint64_t workgroup_size[3];
    uint64_t workgroup_count[3];
    uint64_t global_split_u;
    uint64_t auto_global_split_u;
    uint64_t output_elements;
    uint64_t workspace_bytes_per_element;
    uint64_t workspace_needed;
    uint64_t grouped_workspace_needed;
    uint64_t workspace_supplied;
    int32_t stream_k;
    int32_t grouped;
} khub_task;

/* DLPack's DLPackManagedTensorAllocator; `managed` receives a DLManagedTensorVersioned*. */
typedef int (*khub_allocator)(khub_tensor* prototype, void** managed, void* error_context,
                              void (*set_error)(void* error_context, const char* kind,
                                                const char* message));

typedef struct khub_call_options {
    size_t size;
    /* A cudaStream_t, hipStream_t or the like, on the tensors' device. NULL is the default one. */
    void* stream;
    const khub_task* task;
    /* For a kernel that allocates tensors. A CPU build needs none. */
    khub_allocator allocator;
    /* The stream's device, used if no tensor argument determines the device. */
    int32_t device_id;
} khub_call_options;

/* Checks the call, then makes it; it does not wait for the device. Arguments that have a default
 * may be left off the end. `options` and `result` may be NULL. */
KHUB_API khub_status khub_call(const khub_operation* operation, const khub_value* arguments,
                               size_t count, const khub_call_options* options, khub_value* result);

#ifdef __cplusplus
}
#endif

#endif
