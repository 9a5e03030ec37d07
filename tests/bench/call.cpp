// call KERNEL ROUNDS: the nanoseconds and allocations of a call, direct and through libkhub.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <khub/khub.hpp>

namespace {

long allocations = 0;

struct Any {
    std::int32_t type;
    std::int32_t padding;
    decltype(khub_value::as) as;
};

template <typename Call>
void measure(int rounds, const Call& call) {
    // Rounds much shorter than a time slice, so that the median leaves out other processes.
    constexpr int calls = 1000;
    std::vector<double> times(rounds);
    int failures = call();
    const long before = allocations;
    for (double& time : times) {
        const auto start = std::chrono::steady_clock::now();
        for (int count = 0; count < calls; ++count) {
            failures += call() != 0;
        }
        time = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
                   .count();
    }
    const long allocated = allocations - before;
    std::sort(times.begin(), times.end());
    std::printf("%f %ld %d\n", times[rounds / 2] / calls, allocated, failures);
}

}  // namespace

// `new` ends here too.
extern "C" void* __libc_malloc(std::size_t size);
extern "C" void* malloc(std::size_t size) noexcept {
    ++allocations;
    return __libc_malloc(size);
}

int main(int, char** argv) {
    const khub::Kernel kernel(argv[1]);
    const khub::Function checked = kernel.operation("nothing");
    const std::string path = khub_kernel_path(kernel.handle()) + std::string("/_probe.so");
    const auto direct = reinterpret_cast<int (*)(void*, const Any*, int, Any*)>(
        dlsym(dlopen(path.c_str(), RTLD_NOW), "__tvm_ffi_nothing"));
    if (allocations == 0) {
        return 1;
    }

    float numbers[6] = {};
    const std::int64_t shape[] = {2, 3};
    const std::int64_t strides[] = {3, 1};
    const khub_tensor tensor{
        numbers, {KHUB_DEVICE_CPU, 0}, 2, khub::dtype("float32"), shape, strides, 0};
    const khub_value view = khub::value(tensor);
    const khub_value values[] = {view, view, view, khub_float(1e-6)};
    const Any raw[] = {{7, 0, view.as}, {7, 0, view.as}, {7, 0, view.as}, {3, 0, values[3].as}};
    const khub_task task{};
    const khub_call_options options{sizeof options, numbers, &task, nullptr, 0};

    const int rounds = std::stoi(argv[2]);
    measure(rounds, [&] {
        Any result{};
        return direct(nullptr, raw, 4, &result);
    });
    measure(rounds, [&] {
        khub_value result;
        return static_cast<int>(khub_call(checked.handle(), values, 4, &options, &result));
    });
}
