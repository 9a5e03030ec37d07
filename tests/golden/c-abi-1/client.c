/* Calls every function of <khub/khub.h>, on the kernel of tests/support/ffi_kernel.cpp. `./plain`
 * has its builds for the CPU and CUDA, and `./guarded` one that requires a task. */
#include <khub/khub.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                                  \
    do {                                                                                   \
        if (!(condition)) {                                                                \
            fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, khub_last_error()); \
            exit(1);                                                                       \
        }                                                                                  \
    } while (0)
#define EXPECT_OK(call) EXPECT((call) == KHUB_OK)

static const int64_t shape[] = {2};
static float numbers[] = {-1, 3, 5};

static khub_tensor tensor_on(int32_t device_type) {
    const khub_tensor tensor = {numbers, {device_type, 0}, 1, {2, 32, 1}, shape,
                                NULL,    sizeof(float)};
    return tensor;
}

static const khub_operation* find(const khub_kernel* kernel, const char* name) {
    const khub_operation* operation = NULL;
    EXPECT_OK(khub_kernel_find(kernel, name, &operation));
    return operation;
}

static void check_names(void) {
    EXPECT(khub_version()[0] != '\0');
    int32_t type = 0;
    EXPECT_OK(khub_device_type_parse("rocm", &type));
    EXPECT(type == KHUB_DEVICE_ROCM && strcmp(khub_device_type_name(type), "rocm") == 0);
    khub_dtype dtype;
    char name[KHUB_DTYPE_NAME_SIZE];
    EXPECT_OK(khub_dtype_parse("float16x4", &dtype));
    EXPECT(dtype.code == 2 && dtype.bits == 16 && dtype.lanes == 4);
    EXPECT_OK(khub_dtype_name(dtype, name));
    EXPECT(strcmp(name, "float16x4") == 0);
    EXPECT(khub_dtype_parse("nonsense", &dtype) == KHUB_ERROR_INVALID);
}

static void check_values(const khub_kernel* kernel) {
    const khub_dtype half = {2, 16, 1};
    const khub_device gpu = {KHUB_DEVICE_CUDA, 3};
    const khub_value items[] = {
        khub_int(7), khub_bool(1),           khub_float(0.5),        khub_string("text"),
        khub_none(), khub_dtype_value(half), khub_device_value(gpu), khub_pointer(numbers)};
    const khub_value arguments[] = {khub_list(items, 8), khub_none()};
    khub_value result;
    EXPECT_OK(khub_call(find(kernel, "echo"), arguments, 2, NULL, &result));
    EXPECT(result.kind == KHUB_LIST && result.count == 2 && result.as.items[0].count == 8);
    const khub_value* echoed = result.as.items[0].as.items;
    for (int at = 0; at < 8; ++at) {
        EXPECT(echoed[at].kind == items[at].kind);
    }
    EXPECT(echoed[0].as.integer == 7 && echoed[1].as.integer == 1 && echoed[2].as.real == 0.5);
    EXPECT(strcmp(echoed[3].as.string, "text") == 0 && echoed[5].as.dtype.bits == 16);
    EXPECT(echoed[6].as.device.id == 3 && echoed[7].as.pointer == numbers);
    khub_value_release(&result);
    EXPECT(result.kind == KHUB_NONE);
}

static int refuse_memory(khub_tensor* prototype, void** managed, void* context,
                         void (*set_error)(void*, const char*, const char*)) {
    (void)managed;
    set_error(context, "MemoryError", prototype->shape[0] == 2 ? "the pool is empty" : "");
    return -1;
}

static void check_tensors(const khub_kernel* kernel) {
    const khub_tensor input = tensor_on(KHUB_DEVICE_CPU);
    const khub_value argument = khub_tensor_value(&input);
    khub_value result;
    EXPECT_OK(khub_call(find(kernel, "doubled"), &argument, 1, NULL, &result));
    EXPECT(result.kind == KHUB_TENSOR && result.as.tensor->shape[0] == 2);
    EXPECT(((const float*)result.as.tensor->data)[1] == 10);
    khub_value_release(&result);

    const khub_call_options options = {.size = sizeof options, .allocator = refuse_memory};
    EXPECT(khub_call(find(kernel, "doubled"), &argument, 1, &options, NULL) == KHUB_ERROR_KERNEL);
    EXPECT(strstr(khub_last_error(), "the pool is empty") != NULL);
}

static void check_cpu_kernel(const char* tvm_ffi) {
    const khub_open_options options = {
        .size = sizeof options, .backend = "cpu", .tvm_ffi = tvm_ffi};
    khub_kernel* kernel = NULL;
    EXPECT(khub_kernel_open("acme/absent", &options, &kernel) == KHUB_ERROR_NOT_FOUND);
    EXPECT_OK(khub_kernel_open("./plain", &options, &kernel));
    EXPECT(khub_kernel_device_type(kernel) == KHUB_DEVICE_CPU);
    EXPECT(strstr(khub_kernel_path(kernel), khub_kernel_variant(kernel)) != NULL);
    EXPECT(strcmp(khub_operation_name(khub_kernel_operation(kernel, 0)), "describe") == 0);
    check_values(kernel);
    check_tensors(kernel);
    khub_kernel_close(kernel);
}

static void check_gpu_kernel(void) {
    khub_target* target = NULL;
    EXPECT_OK(khub_target_create("nvidia/h100", &target));
    EXPECT(strstr(khub_target_json(target), "sm_90") != NULL);
    EXPECT_OK(khub_target_push(target));
    EXPECT(khub_target_current() == target);
    EXPECT_OK(khub_target_pop(target));

    const khub_open_options opening = {.size = sizeof opening, .target = target};
    khub_kernel* kernel = NULL;
    EXPECT(khub_kernel_open("./guarded", &opening, &kernel) == KHUB_ERROR_NO_BUILD);
    EXPECT_OK(khub_kernel_open("./plain", &opening, &kernel));
    const khub_operation* stream_of = find(kernel, "stream_of");
    khub_tensor tensor = tensor_on(KHUB_DEVICE_CUDA);
    const khub_value arguments[] = {khub_tensor_value(&tensor), khub_none()};
    const khub_call_options options = {.size = sizeof options, .stream = numbers};
    khub_value result;
    EXPECT_OK(khub_call(stream_of, arguments, 2, &options, &result));
    EXPECT(result.as.integer == (intptr_t)numbers);
    tensor.device.type = KHUB_DEVICE_CPU;
    EXPECT(khub_call(stream_of, arguments, 2, &options, NULL) == KHUB_ERROR_DEVICE);
    khub_kernel_close(kernel);
    khub_target_free(target);
}

static void check_guarded_kernel(void) {
    khub_kernel* kernel = NULL;
    EXPECT_OK(khub_kernel_open("./guarded", NULL, &kernel));
    const khub_operation* echo = find(kernel, "echo");
    EXPECT(strstr(khub_operation_signature(echo, 0), "int second") != NULL);
    const khub_value arguments[] = {khub_int(1), khub_int(2)};
    khub_task task = {.workspace_needed = 100, .workspace_supplied = 100};
    const khub_call_options options = {.size = sizeof options, .task = &task};
    EXPECT_OK(khub_call(echo, arguments, 2, &options, NULL));
    EXPECT(khub_call(echo, arguments, 1, &options, NULL) == KHUB_ERROR_SIGNATURE);
    task.workspace_supplied = 99;
    EXPECT(khub_call(echo, arguments, 2, &options, NULL) == KHUB_ERROR_TASK);
    task.workspace_supplied = 100;
    task.workgroup_size[0] = task.workgroup_count[2] = 1 << 16;
    EXPECT(khub_call(echo, arguments, 2, &options, NULL) == KHUB_ERROR_TASK);
    task.stream_k = 1;
    EXPECT_OK(khub_call(echo, arguments, 2, &options, NULL));
    khub_kernel_close(kernel);
}

/* The argument is the path of libtvm_ffi.so. */
int main(int argc, char** argv) {
    EXPECT(argc == 2);
    check_names();
    check_cpu_kernel(argv[1]);
    check_gpu_kernel();
    check_guarded_kernel();
    puts("all calls were right");
    return 0;
}
