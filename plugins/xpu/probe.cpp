#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/process.hpp"
#include "sdk/plugin.hpp"
#include "sdk/probing.hpp"
#include "xpu/chips.hpp"

namespace khub::plugin {
namespace {

constexpr std::uint32_t intel_vendor = 0x8086;
constexpr std::uint32_t max_handles = 256;

/// Level Zero's `ze_device_ip_version_ext_t`.
struct IpVersion {
    std::uint32_t structure_type = 0x1000f;
    void* next = nullptr;
    std::uint32_t version = 0;
};

/// Level Zero's `ze_device_properties_t`.
struct DeviceProperties {
    std::uint32_t structure_type = 3;
    void* next = nullptr;
    std::uint32_t type = 0;
    std::uint32_t vendor = 0;
    std::uint32_t pci_id = 0;
    std::uint32_t flags = 0;
    std::array<char, 80> unused{};
    std::array<char, 256> name{};
};
static_assert(sizeof(DeviceProperties) == 368);

/// Level Zero gives a list in two calls, the first for its length.
template <typename Fill>
std::vector<void*> handles_from(Fill fill) {
    std::uint32_t count = 0;
    if (fill(&count, nullptr) != 0 || count == 0) {
        return {};
    }
    count = std::min(count, max_handles);
    std::vector<void*> handles(count);
    const bool filled = fill(&count, handles.data()) == 0;
    handles.resize(filled ? std::min<std::size_t>(count, handles.size()) : 0);
    return handles;
}

std::optional<Value> read_device(const SharedLibrary& loader, void* device) {
    constexpr std::uint32_t gpu_type = 1;
    IpVersion ip;
    DeviceProperties properties{.next = &ip};
    if (loader.require<int(void*, DeviceProperties*)>("zeDeviceGetProperties")(device,
                                                                               &properties) != 0 ||
        properties.type != gpu_type || properties.vendor != intel_vendor) {
        return std::nullopt;
    }
    Value gpu = Value::object();
    if (ip.version != 0) {
        gpu.set("arch", fmt::format("{}.{}.{}", ip.version >> 22, ip.version >> 14 & 0xff,
                                    ip.version & 0x3f));
    } else if (const Chip* chip = find_chip_by_pci_id(properties.pci_id)) {
        gpu.set("arch", chip->name);
    }
    properties.name.back() = 0;
    gpu.set("model", properties.name.data()).set("pci_chip_id", properties.pci_id);
    if ((properties.flags & 1) != 0) {
        gpu.set("integrated", true);
    }
    return gpu;
}

std::vector<Value> ask_level_zero(const SharedLibrary& loader) {
    constexpr std::uint32_t gpus_only = 1;
    std::vector<Value> gpus;
    if (loader.require<int(std::uint32_t)>("zeInit")(gpus_only) != 0) {
        return gpus;
    }
    auto* get_devices = loader.require<int(void*, std::uint32_t*, void**)>("zeDeviceGet");
    for (void* driver : handles_from(loader.require<int(std::uint32_t*, void**)>("zeDriverGet"))) {
        for (void* device : handles_from([&](std::uint32_t* count, void** out) {
                 return get_devices(driver, count, out);
             })) {
            if (auto gpu = read_device(loader, device)) {
                gpus.push_back(std::move(*gpu));
            }
        }
    }
    return gpus;
}

/// Only chips that oneAPI compiles for count, which leaves out the graphics of older CPUs.
std::vector<Value> ask_sysfs(Survey& survey) {
    std::vector<Value> gpus;
    for (const PciDevice& device : survey.pci_devices(intel_vendor)) {
        const Chip* chip = device.is_display ? find_chip_by_pci_id(device.id) : nullptr;
        if (chip == nullptr) {
            continue;
        }
        const auto minors = survey.numbered(device.path + "/drm", "renderD");
        const std::string render =
            minors.empty() ? "" : fmt::format("/dev/dri/renderD{}", minors[0]);
        if (const int error = render.empty() ? 0 : survey.access_error(render)) {
            survey.inaccessible(render, error);
            continue;
        }
        gpus.push_back(Value::object({{"arch", chip->name}, {"pci_chip_id", device.id}}));
        if (chip->integrated) {
            gpus.back().set("integrated", true);
        }
    }
    return gpus;
}

/// Whether a comma-separated list names a device, or one of its tiles as in `0.1`.
bool lists_device(std::string_view list, std::size_t index) {
    const Strings items = split(list, ',');
    return std::any_of(items.begin(), items.end(), [index](const std::string& item) {
        const std::string device = to_lower(trim(split(item, '.').front()));
        return device == "*" || device == "gpu" || device == std::to_string(index);
    });
}

/// SYCL's filter is terms such as `level_zero:0,1` between semicolons, of which `!` ones discard.
bool is_selected(const std::string& selector, std::size_t index) {
    bool has_accepting_term = false;
    bool accepted = false;
    for (const std::string& term : split(selector, ';')) {
        const bool discards = term.starts_with('!');
        const Strings parts = split(to_lower(term.substr(discards ? 1 : 0)), ':');
        const bool matches = parts.size() == 2 && (parts[0] == "*" || parts[0] == "level_zero") &&
                             lists_device(parts[1], index);
        if (discards && matches) {
            return false;
        }
        has_accepting_term |= !discards && !term.empty();
        accepted |= matches;
    }
    return accepted || !has_accepting_term;
}

}  // namespace

Value probe(const Value& request) {
    Survey survey(request);
    survey.watch("/dev/dri");
    const auto mask = get_nonempty_variable("ZE_AFFINITY_MASK");
    const auto loader = survey.open_driver("libze_loader.so.1", "zeInit");
    std::vector<Value> gpus = loader ? ask_level_zero(*loader) : std::vector<Value>();
    const std::vector<Value> on_bus = gpus.empty() ? ask_sysfs(survey) : std::vector<Value>();
    if (loader && !on_bus.empty() && !mask) {
        survey.unusable("there is an Intel GPU, but Level Zero has no driver for it",
                        "install Intel's compute runtime, which Debian calls libze-intel-gpu1");
    }
    for (std::size_t index = 0; !loader && index < on_bus.size(); ++index) {
        if (!mask || lists_device(*mask, index)) {
            gpus.push_back(on_bus[index]);
        }
    }
    for (std::size_t index = 0; index < gpus.size(); ++index) {
        if (is_selected(get_variable("ONEAPI_DEVICE_SELECTOR").value_or(""), index)) {
            survey.add_device(gpus[index]);
        }
    }
    if (!survey.has_devices()) {
        survey.absent(gpus.empty() && on_bus.empty()
                          ? "there is no Intel GPU that oneAPI supports"
                          : "ZE_AFFINITY_MASK or ONEAPI_DEVICE_SELECTOR hides every Intel GPU");
    }
    return survey.to_answer();
}

}  // namespace khub::plugin
