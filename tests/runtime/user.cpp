#include <dlpack/dlpack.h>
#include <doctest/doctest.h>

#include <atomic>
#include <cstdlib>
#include <khub/khub.hpp>
#include <thread>
#include <vector>

namespace {

std::atomic<long> allocations = 0;

template <typename Action>
void check_refused(khub_status status, const std::string& part, const Action& action) {
    try {
        action();
        FAIL_CHECK("not refused: " << part);
    } catch (const khub::Exception& error) {
        INFO(std::string(error.what()));
        CHECK(error.status() == status);
        CHECK(std::string(error.what()).find(part) != std::string::npos);
    }
}

constexpr std::int64_t shape[] = {2, 3};

khub_tensor tensor_at(std::uintptr_t address, khub_device device = {KHUB_DEVICE_CPU, 0}) {
    return {reinterpret_cast<void*>(address), device, 2, khub::dtype("float32"), shape, nullptr, 0};
}

khub::Function operation(const char* name, const char* kernel = "./plain") {
    return khub::Kernel(kernel).operation(name);
}

}  // namespace

void* operator new(std::size_t size) {
    ++allocations;
    return std::malloc(size);
}
void operator delete(void* memory) noexcept {
    std::free(memory);
}
void operator delete(void* memory, std::size_t) noexcept {
    std::free(memory);
}

TEST_CASE("operations are listed by name, without the backend's suffix, with their signatures") {
    std::string names;
    for (const khub::Function& function : khub::Kernel("./plain").operations()) {
        names += function.name() + " ";
    }
    CHECK(names == "describe doubled echo fail gelu gelu_quick nothing relu silu stream_of ");
    CHECK(std::string(khub_operation_signature(operation("echo", "./declared").handle(), 0)) ==
          "echo(float first, int[2] second=7) -> Any[]");
    CHECK(khub_operation_signature(operation("relu").handle(), 0) == nullptr);
    check_refused(KHUB_ERROR_NOT_FOUND, "did you mean `echo`", [] { operation("ecko"); });
}

TEST_CASE("every DLPack data type has the name that tvm-ffi gives it") {
    const auto describe = operation("describe");
    const int bits[] = {8, 64, 16, 64, 16, 64, 8, 8, 8, 8, 8, 8, 8, 8, 8, 6, 6, 4};
    khub_tensor tensor = tensor_at(64);
    for (std::uint8_t code = 0; code < 18; ++code) {
        for (const std::uint16_t lanes : {1, 4}) {
            tensor.dtype = {code, static_cast<std::uint8_t>(bits[code]), lanes};
            char name[KHUB_DTYPE_NAME_SIZE];
            khub::check(khub_dtype_name(tensor.dtype, name));
            const khub_dtype again = khub::dtype(name);
            CHECK((again.code == code && again.bits == bits[code] && again.lanes == lanes));
            // tvm-ffi leaves out a handle's width and a bool's lanes, and cannot name a complex.
            if (code != 3 && code != 5 && (code != 6 || lanes == 1)) {
                CHECK(describe(tensor)->as.string == "64+0 " + std::string(name) + " 3 1");
            }
        }
    }
    CHECK(khub::dtype("complex64").code == 5);
    CHECK(khub::dtype("handle64").code == 3);
    for (const char* name : {"", "float", "float0", "int288", "int8x", "int8x1", "bool8", "fp8"}) {
        check_refused(KHUB_ERROR_INVALID, "not a data type", [&] { khub::dtype(name); });
    }
}

TEST_CASE("every DLPack device type has a name, and a CPU build takes those that it can read") {
    const auto describe = operation("describe");
    for (std::int32_t type = 0; type < 20; ++type) {
        const char* name = khub_device_type_name(type);
        REQUIRE((name == nullptr) == (type == 0 || type == 5 || type == 6 || type == 19));
        std::int32_t parsed = 0;
        CHECK(
            (khub_device_type_parse(name, &parsed) == KHUB_OK ? parsed == type : name == nullptr));
        const auto call = [&] { describe(tensor_at(64, {type, 0})); };
        if (type == 1 || type == 3 || type == 11 || type == 13) {
            CHECK_NOTHROW(call());
        } else {
            check_refused(KHUB_ERROR_DEVICE, "but the build is for cpu", call);
        }
    }
}

TEST_CASE("a device type that DLPack has not assigned is refused, even if it is the target's") {
    const khub::TargetScope scope("cpu,target_device_type=99");
    const auto describe = operation("describe");
    check_refused(KHUB_ERROR_DEVICE, "is on 99:0", [&] { describe(tensor_at(64, {99, 0})); });
}

TEST_CASE("a DLTensor arrives with its strides, and its offset added to the data") {
    std::int64_t sizes[] = {2, 3};
    std::int64_t strides[] = {1, 2};
    const DLTensor tensor{
        reinterpret_cast<void*>(4096), {kDLCPU, 0}, 2, {kDLBfloat, 16, 1}, sizes, strides, 8};
    CHECK(std::string(operation("describe")(tensor)->as.string) == "4104+0 bfloat16 1 2");
}

TEST_CASE("a malformed argument is refused") {
    const auto describe = operation("describe");
    const std::int64_t negative[] = {2, -1};
    const std::int64_t huge[] = {INT64_MAX, 2};
    std::vector<khub_tensor> tensors(7, tensor_at(64));
    tensors[0].data = nullptr;
    tensors[1].shape = nullptr;
    tensors[2].shape = negative;
    tensors[3].shape = huge;
    tensors[4].ndim = 17;
    tensors[5].ndim = -1;
    tensors[6].dtype.code = 18;
    std::vector<khub_value> values = {khub_tensor_value(nullptr),
                                      khub_string(nullptr),
                                      khub_list(nullptr, 1),
                                      {99, 0, {0}, nullptr}};
    for (const khub_tensor& tensor : tensors) {
        values.push_back(khub::value(tensor));
    }
    khub_value cycle = khub_list(&cycle, 1);
    values.push_back(cycle);
    for (const khub_value& value : values) {
        check_refused(KHUB_ERROR_INVALID, "argument 0", [&] { describe(value); });
    }
    const std::vector<khub_value> many(65, khub_int(1));
    CHECK(khub_call(describe.handle(), many.data(), 65, nullptr, nullptr) == KHUB_ERROR_INVALID);
    CHECK(khub_call(describe.handle(), nullptr, 1, nullptr, nullptr) == KHUB_ERROR_INVALID);
    CHECK(khub_call(nullptr, nullptr, 0, nullptr, nullptr) == KHUB_ERROR_INVALID);
    const khub_call_options unsized{};
    CHECK(khub_call(describe.handle(), nullptr, 0, &unsized, nullptr) == KHUB_ERROR_INVALID);
}

TEST_CASE("scalars, strings and lists come back as they went") {
    const auto echo = operation("echo");
    const auto numbers = echo(-5, 0.25);
    REQUIRE((numbers->kind == KHUB_LIST && numbers->count == 2));
    CHECK((numbers->as.items[0].as.integer == -5 && numbers->as.items[1].as.real == 0.25));
    const auto texts = echo("seven!!", "eight!!!");
    CHECK(std::string(texts->as.items[0].as.string) + texts->as.items[1].as.string ==
          "seven!!eight!!!");
    const auto others = echo(true, nullptr);
    CHECK((others->as.items[0].kind == KHUB_BOOL && others->as.items[1].kind == KHUB_NONE));
    const khub_tensor tensor = tensor_at(64);
    const khub_value items[] = {khub::value(tensor), khub::value(khub_device{2, 1})};
    const auto nested = echo(khub::dtype("int8"), khub_list(items, 2));
    CHECK(nested->as.items[0].as.dtype.bits == 8);
    CHECK(nested->as.items[1].as.items[0].as.tensor->strides[0] == 3);
    CHECK(nested->as.items[1].as.items[1].as.device.id == 1);
}

TEST_CASE("a kernel may take an owning tensor, and allocate its result") {
    float numbers[] = {1, 2, 3, 4, 5, 6};
    const khub_tensor input = tensor_at(reinterpret_cast<std::uintptr_t>(numbers));
    const auto doubled = operation("doubled");
    for (int round = 0; round < 2; ++round) {
        CHECK(static_cast<const float*>(doubled(input)->as.tensor->data)[5] == 12);
    }
    khub_call_options options{};
    options.allocator = [](khub_tensor*, void**, void* context, auto set_error) {
        set_error(context, "MemoryError", "the pool is empty");
        return -1;
    };
    check_refused(KHUB_ERROR_KERNEL, "the pool is empty", [&] { doubled.call(options, input); });
}

TEST_CASE("the kernel's own errors are text") {
    check_refused(KHUB_ERROR_KERNEL, "ValueError: no luck", [] { operation("fail")("no luck"); });
    check_refused(KHUB_ERROR_KERNEL, "TypeError", [] { operation("fail")(1); });
}

TEST_CASE("a call beyond a limit is refused") {
    const auto echo = operation("echo");
    const std::vector<khub_value> many(65, khub_int(1));
    check_refused(KHUB_ERROR_INVALID, "the limit of 64", [&] {
        khub::check(khub_call(echo.handle(), many.data(), many.size(), nullptr, nullptr));
    });
    const std::vector<std::int64_t> axes(17, 1);
    khub_tensor tensor = tensor_at(64);
    tensor.ndim = 17;
    tensor.shape = axes.data();
    check_refused(KHUB_ERROR_INVALID, "the limit is 16", [&] { echo(tensor, 1); });
    khub_value endless = khub_list(&endless, 1);
    check_refused(KHUB_ERROR_INVALID, "lists over 16 deep", [&] { echo(endless, 1); });
}

TEST_CASE("a call is checked against the declared signature, which supplies defaults") {
    const auto echo = operation("echo", "./declared");
    const auto result = echo(3);
    CHECK((result->as.items[0].kind == KHUB_FLOAT && result->as.items[0].as.real == 3));
    CHECK((result->as.items[1].count == 2 && result->as.items[1].as.items[1].as.integer == 7));
    check_refused(KHUB_ERROR_SIGNATURE, "takes 1 to 2 arguments, not 0", [&] { echo(); });
    check_refused(KHUB_ERROR_SIGNATURE, "`float first` as argument 0, but it is a string",
                  [&] { echo("3"); });
    const khub_value one = khub_int(1);
    check_refused(KHUB_ERROR_SIGNATURE, "a list of 1 item", [&] { echo(3, khub_list(&one, 1)); });
}

TEST_CASE("of a catalog's alternatives, the first that fits is taken") {
    const auto echo = operation("echo", "./undeclared");
    CHECK(echo(1)->as.items[1].as.integer == 10);
    CHECK(echo(1.5)->as.items[1].as.integer == 20);
    check_refused(KHUB_ERROR_SIGNATURE, "`int first`", [&] { echo("x"); });
    check_refused(KHUB_ERROR_SIGNATURE, "`float first`", [&] { echo("x"); });
}

TEST_CASE("a GPU build gets the call's stream on its tensors' device, for that call alone") {
    const khub::TargetScope scope("nvidia/h100");
    const auto stream_of = operation("stream_of");
    const khub_tensor second = tensor_at(64, {KHUB_DEVICE_CUDA, 1});
    khub_call_options options{};
    options.stream = reinterpret_cast<void*>(0x5000);
    CHECK(stream_of.call(options, second, tensor_at(64, {KHUB_DEVICE_CUDA_HOST, 0}))->as.integer ==
          0x5000);
    CHECK(stream_of(second, nullptr)->as.integer == 0);
    check_refused(KHUB_ERROR_DEVICE, "is on cpu:0, but the build is for cuda",
                  [&] { stream_of(tensor_at(64), nullptr); });
    check_refused(KHUB_ERROR_DEVICE, "an earlier one is on cuda:1",
                  [&] { stream_of(second, tensor_at(64, {KHUB_DEVICE_CUDA, 0})); });
}

TEST_CASE("each thread has its own stack of targets") {
    khub_target* gpu = nullptr;
    khub::check(khub_target_create("nvidia/h100", &gpu));
    khub::check(khub_target_push(gpu));
    CHECK(std::string(khub_target_json(gpu)).find("sm_90") != std::string::npos);
    std::thread([] { CHECK(khub_target_current() == nullptr); }).join();
    {
        const khub::TargetScope inner("amd/mi300x");
        CHECK(khub_target_pop(gpu) == KHUB_ERROR_INVALID);
        check_refused(KHUB_ERROR_NO_BUILD, "no tvm-ffi build", [] { khub::Kernel("./plain"); });
        khub_open_options options{};
        options.target = gpu;
        CHECK(khub_kernel_device_type(khub::Kernel("./plain", options).handle()) ==
              KHUB_DEVICE_CUDA);
    }
    CHECK(khub_target_pop(gpu) == KHUB_OK);
    CHECK(khub_target_pop(gpu) == KHUB_ERROR_INVALID);
    khub_target_free(gpu);
    check_refused(KHUB_ERROR_INVALID, "h1000", [] { khub::TargetScope("nvidia/h1000"); });
}

TEST_CASE("task predicates guard each call") {
    const auto echo = operation("echo", "./guarded");
    khub_task task{};
    khub_call_options options{};
    options.task = &task;
    const auto call = [&] { echo.call(options, 1, 2); };
    CHECK_NOTHROW(call());
    task.workspace_needed = 100;
    check_refused(KHUB_ERROR_TASK, "needs 100 bytes of workspace", call);
    task.workspace_supplied = 100;
    CHECK_NOTHROW(call());
    task.workgroup_size[0] = 1024;
    task.workgroup_count[1] = 1 << 23;
    check_refused(KHUB_ERROR_TASK, "LaunchLimits", call);
    check_refused(KHUB_ERROR_TASK, "no task is given", [&] { echo(1, 2); });
}

TEST_CASE("a checked call allocates nothing") {
    const auto nothing = operation("nothing", "./guarded");
    const khub_tensor tensor = tensor_at(64);
    const khub_task task{};
    khub_call_options options{};
    options.task = &task;
    options.stream = &options;
    REQUIRE(allocations > 0);
    // tvm-ffi makes a thread's table of streams on first use.
    nothing.call(options, tensor, tensor, tensor);
    const long before = allocations;
    nothing.call(options, tensor, tensor, tensor);
    const long after = allocations;
    CHECK(after == before);
}
