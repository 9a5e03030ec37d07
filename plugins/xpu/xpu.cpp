#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "base/process.hpp"
#include "base/text.hpp"
#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"
#include "sdk/probing.hpp"

namespace khub::plugin {
namespace {

/// An Intel GPU that oneAPI compiles for.
struct Chip {
    std::string_view name;
    std::string_view ip_version;
    /// Other names for it, and the chips and families whose code it also runs, between spaces.
    std::string_view other_names;
    std::string_view also_runs;
    /// PCI ids in hex, and ranges of them, between spaces.
    std::string_view pci_ids;
    bool integrated = false;
};

constexpr std::array<Chip, 10> chips{{
    {"pvc", "12.60.7", "", "xe-hpc", "0bd0 0bd5-0bdb 0b69 0b6e", false},
    {"dg2-g10", "12.55.8", "ats-m150", "dg2 xe-hpg", "56a0 56a1 56c0 56c2", false},
    {"mtl-u", "12.70.4", "arl-u arl-s", "xe-lpg", "7d40 7d41 7d45 7d67", true},
    {"mtl-h", "12.71.4", "", "mtl-u xe-lpg", "7d55 7dd5", true},
    {"arl-h", "12.74.4", "", "", "7d51 7dd1", true},
    {"bmg-g21", "20.1.0", "", "bmg", "e20b e20c e211 e212", false},
    {"bmg-g31", "20.2.0", "", "bmg-g21 bmg", "e220-e223", false},
    {"lnl-m", "20.4.4", "", "bmg-g21", "6420 64a0 64b0", true},
    {"ptl-h", "30.0.4", "", "", "b080-b087 b08f", true},
    {"ptl-u", "30.1.0", "", "ptl-h", "b090 b0a0 b0b0", true},
}};

/// By any of its names or by its IP version; nullptr when unknown.
const Chip* find_chip(std::string_view name) {
    for (const Chip& chip : chips) {
        if (name == chip.name || name == chip.ip_version ||
            (!name.empty() && contains(split(chip.other_names, ' '), name))) {
            return &chip;
        }
    }
    return nullptr;
}

const Chip* find_chip_by_pci_id(std::int64_t id) {
    for (const Chip& chip : chips) {
        for (const std::string& item : split(chip.pci_ids, ' ')) {
            const Strings ends = split(item, '-');
            if (parse_integer(ends.front(), 16) <= id && id <= parse_integer(ends.back(), 16)) {
                return &chip;
            }
        }
    }
    return nullptr;
}

void judge_archs(Assessment& assessment, const OfferedBuild& build, const std::string& arch) {
    const Chip* device = find_chip(arch);
    const Strings also_runs = device != nullptr ? split(device->also_runs, ' ') : Strings();
    bool native = false;
    bool related = false;
    bool portable = false;
    bool all_known = device != nullptr;
    for (const std::string& text : build.archs) {
        const Chip* chip = find_chip(text);
        const std::string_view name = chip != nullptr ? chip->name : text;
        native |= name == arch;
        related |= !name.empty() && contains(also_runs, name);
        portable |= name.starts_with("spir");
        all_known &= chip != nullptr;
    }
    if (native || related || portable) {
        assessment.code = native ? "native" : related ? "generic" : "jit";
    } else if (all_known) {
        assessment.refuse_archs(build, arch);
    } else {
        assessment.doubt_archs(build.archs, arch);
    }
}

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
    return std::ranges::any_of(items, [index](const std::string& item) {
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

Strings driver_libraries() {
    return {"libze_loader.so.1", "libOpenCL.so.1"};
}

}  // namespace

Value describe(const Value& /*request*/) {
    const Value options = Value::array({
        option("arch", "string", "the chip as oneAPI names it (pvc, bmg-g21), or its IP version"),
        option("pci_chip_id", "integer", "the PCI device id"),
        option("xpu", "version", "the oneAPI release that the framework was built with"),
    });
    return Value::object(
        {{"kind", "xpu"},
         {"summary", "Intel GPUs"},
         {"device_type", 14},
         {"keys", Strings{"xpu", "gpu"}},
         {"toolkit", Value::object({{"attribute", "xpu"}, {"rule", "equal"}})},
         {"probe_variables",
          Strings{"ZE_AFFINITY_MASK", "ZE_FLAT_DEVICE_HIERARCHY", "ONEAPI_DEVICE_SELECTOR"}},
         {"built_into_torch", true},
         {"driver_libraries", driver_libraries()},
         {"options", options}});
}

Value normalize(const Value& request) {
    Value target = request.at("target");
    if (const auto arch = target.optional_string("arch")) {
        const Chip* chip = find_chip(to_lower(*arch));
        target.set("arch", chip != nullptr ? std::string(chip->name) : to_lower(*arch));
    }
    return Value::object({{"target", target}});
}

Value judge(const Value& request) {
    const OfferedBuild build(request);
    const auto arch = request.at("target").optional_string("arch");
    Assessment assessment;
    // SYCL builds list no archs, and carry SPIR-V that the driver compiles for any Intel GPU.
    if ((!arch || !build.archs.empty()) && assessment.can_compare_archs(build, arch, "Intel GPU")) {
        judge_archs(assessment, build, *arch);
    }
    return assessment.to_answer();
}

Value install(const Value& request) {
    StagedFiles files(request);
    files.list_runtime({"libsycl.", "libur_loader.", "libdnnl.", "libmkl_", "libimf.", "libsvml.",
                        "libintlc.", "libirng."});
    if (const auto& toolkit = files.build().toolkit) {
        for (const auto& [year, sycl] : {std::pair{2024, 7}, {2025, 8}}) {
            if (toolkit->major() == year) {
                files.require_soname_major("libsycl", sycl, "oneAPI " + toolkit->to_string());
            }
        }
    }
    return files.to_answer(driver_libraries());
}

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
