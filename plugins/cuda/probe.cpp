#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/process.hpp"
#include "cuda/capability.hpp"
#include "sdk/plugin.hpp"
#include "sdk/probing.hpp"

// The driver API is asked and not NVML, because it sees what Torch will see: visibility, order,
// MIG, Jetson and forward compatibility.

namespace khub::plugin {
namespace {

constexpr std::int64_t nvidia_vendor = 0x10de;
constexpr std::string_view control_device = "/dev/nvidiactl";
/// A Jetson's GPU is on no bus, and has another kernel module. Its driver opens this first.
constexpr std::string_view jetson_device = "/dev/nvmap";

// CUresult.
constexpr int stub_library = 34;
constexpr int no_device = 100;
constexpr int system_not_ready = 802;
constexpr int driver_mismatch = 803;
constexpr int compat_not_supported = 804;

// CUdevice_attribute.
constexpr int integrated_attribute = 18;
constexpr int major_attribute = 75;
constexpr int minor_attribute = 76;
constexpr std::array<std::pair<std::string_view, int>, 7> counted_attributes{{
    {"sm_count", 16},
    {"max_shared_memory_per_block", 8},
    {"max_shared_memory_per_block_optin", 97},
    {"max_threads_per_block", 1},
    {"registers_per_block", 12},
    {"l2_cache_size_bytes", 38},
    {"thread_warp_size", 10},
}};

bool has_gpu_on_bus(const Survey& survey) {
    const auto devices = survey.pci_devices(nvidia_vendor);
    return std::ranges::any_of(devices, [](const PciDevice& device) { return device.is_display; });
}

std::optional<std::string> driver_release(const Survey& survey) {
    return survey.read("/sys/module/nvidia/version");
}

/// The control device alone shows nothing: libcuda makes it for root even with no kernel module.
bool has_signs_of_gpu(const Survey& survey) {
    return driver_release(survey) || survey.read("/proc/driver/nvidia/version") ||
           has_gpu_on_bus(survey) || path_exists(survey.locate(jetson_device));
}

void explain_no_device(Survey& survey) {
    if (const auto visible = get_variable("CUDA_VISIBLE_DEVICES")) {
        survey.absent(fmt::format("no GPU is visible with CUDA_VISIBLE_DEVICES=`{}`", *visible));
    } else if (!has_gpu_on_bus(survey)) {
        survey.absent("the driver finds no NVIDIA GPU");
    } else if (!driver_release(survey)) {
        survey.unusable("there is an NVIDIA GPU, but its kernel module is not loaded",
                        "run `sudo modprobe nvidia`, or reinstall the driver");
    } else {
        survey.unusable("there is an NVIDIA GPU, but the driver shows it to no process here",
                        "give the container or job a GPU, as with `docker run --gpus all`");
    }
}

void explain_failure(Survey& survey, int result, const std::string& library) {
    const std::string_view device = survey.watch(jetson_device) ? jetson_device : control_device;
    const int access_error = survey.watch(device) ? survey.access_error(device) : 0;
    if (result == stub_library) {
        survey.unusable(
            fmt::format("`{}` is the toolkit's stub library, and not a driver", library),
            "take the `stubs` folder off LD_LIBRARY_PATH, or remove the symlink to the stub");
    } else if (result == driver_mismatch) {
        // A container's `compat` driver is meant for an older host, and fails on a newer one.
        const std::string folder = fs::path(library).parent_path();
        const bool is_compat = contains(folder, "/compat");
        survey.unusable(
            fmt::format("driver mismatch: `{}` is not of the loaded kernel module's "
                        "release ({})",
                        library, driver_release(survey).value_or("unknown")),
            is_compat ? fmt::format("take the compat folder `{}` off LD_LIBRARY_PATH and out of "
                                    "/etc/ld.so.conf.d, so that the host's driver is used",
                                    folder)
                      : "reboot, since the driver was probably upgraded");
    } else if (result == compat_not_supported) {
        survey.unusable(
            fmt::format("`{}` is a forward-compatibility driver, which this GPU does not support",
                        library),
            "take the `compat` folder off the library path, and upgrade the driver if need be");
    } else if (result == system_not_ready) {
        survey.unusable(
            "the GPUs are not ready, which usually means that NVSwitch has no fabric "
            "manager",
            "run `sudo systemctl start nvidia-fabricmanager`");
    } else if (access_error != 0 && has_signs_of_gpu(survey)) {
        survey.inaccessible(device, access_error);
    } else if (result == no_device) {
        explain_no_device(survey);
    } else {
        survey.unusable(fmt::format("the driver fails with CUDA error {}", result),
                        "see what `nvidia-smi` and `dmesg` say");
    }
}

/// Nothing for a device that does not tell its capability.
std::optional<Value> read_device(const SharedLibrary& driver, int index) {
    int device = 0;
    if (driver.require<int(int*, int)>("cuDeviceGet")(&device, index) != 0) {
        return std::nullopt;
    }
    const auto attribute = [&, get = driver.require<int(int*, int, int)>("cuDeviceGetAttribute")](
                               int code) -> std::optional<int> {
        int value = 0;
        return get(&value, code, device) == 0 ? std::optional(value) : std::nullopt;
    };
    const auto major = attribute(major_attribute);
    const auto minor = attribute(minor_attribute);
    if (!major || !minor) {
        return std::nullopt;
    }

    Value gpu = Value::object({{"arch", Capability{*major, *minor}.arch()}});
    std::array<char, 256> name{};
    auto* get_name = driver.find<int(char*, int, int)>("cuDeviceGetName");
    if (get_name != nullptr && get_name(name.data(), name.size() - 1, device) == 0) {
        gpu.set("model", name.data());
    }
    std::size_t memory = 0;
    auto* get_memory = driver.find<int(std::size_t*, int)>("cuDeviceTotalMem_v2");
    if (get_memory != nullptr && get_memory(&memory, device) == 0) {
        gpu.set("memory", memory);
    }
    for (const auto& [key, code] : counted_attributes) {
        if (const auto count = attribute(code); count > 0) {
            gpu.set(key, *count);
        }
    }
    if (attribute(integrated_attribute) == 1) {
        gpu.set("integrated", true);
    }
    return gpu;
}

void list_devices(Survey& survey, const SharedLibrary& driver) {
    auto* start = driver.require<int(unsigned)>("cuInit");
    int level = 0;
    int count = 0;
    int result = start(0);
    result = result != 0 ? result : driver.require<int(int*)>("cuDriverGetVersion")(&level);
    result = result != 0 ? result : driver.require<int(int*)>("cuDeviceGetCount")(&count);
    if (result != 0 || count == 0) {
        explain_failure(survey, result != 0 ? result : no_device,
                        survey.watch_library_of(reinterpret_cast<const void*>(start)));
        return;
    }
    for (int index = 0; index < count; ++index) {
        auto gpu = read_device(driver, index);
        if (!gpu) {
            survey.unusable(fmt::format("GPU {} does not answer", index),
                            "see what `nvidia-smi` and `dmesg` say");
            continue;
        }
        gpu->set("driver", fmt::format("{}.{}", level / 1000, level % 1000 / 10));
        gpu->set("driver_release", driver_release(survey));
        if (get_variable("CUDA_DISABLE_PTX_JIT") == "1") {
            gpu->set("ptx_jit", false);
        }
        if (get_variable("CUDA_FORCE_PTX_JIT") == "1") {
            gpu->set("force_ptx_jit", true);
        }
        survey.add_device(*gpu);
    }
}

}  // namespace

Value probe(const Value& request) {
    Survey survey(request);
    survey.watch(control_device);
    if (const auto driver = survey.open_driver("libcuda.so.1", "cuInit")) {
        list_devices(survey, *driver);
    } else if (has_signs_of_gpu(survey)) {
        survey.unusable(
            "there is an NVIDIA GPU, but the driver's libcuda.so.1 is not found",
            survey.watch(jetson_device)
                ? "install JetPack, or start the container with `--runtime nvidia`"
                : "install the NVIDIA driver, or start the container with `--gpus all`");
    } else {
        survey.absent("there is no NVIDIA GPU, and no libcuda.so.1");
    }
    return survey.to_answer();
}

}  // namespace khub::plugin
