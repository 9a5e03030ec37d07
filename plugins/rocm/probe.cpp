// This reads the kernel's KFD topology as the ROCr runtime does, so it needs no ROCm.

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <vector>

#include "base/process.hpp"
#include "base/version.hpp"
#include "rocm/target_id.hpp"
#include "sdk/plugin.hpp"
#include "sdk/probing.hpp"

namespace khub::plugin {
namespace {

using Gpus = std::vector<std::size_t>;

enum class OnRepeat { stop, skip };

/// The GPU that an index into `offered`, or `GPU-` and the start of exactly one id, names.
std::optional<std::size_t> named_gpu(const std::string& item, const Gpus& offered,
                                     const std::vector<std::uint64_t>& unique_ids) {
    if (const auto index = parse_integer(item)) {
        return *index >= 0 && *index < std::ssize(offered) ? std::optional(offered[*index])
                                                           : std::nullopt;
    }
    constexpr std::string_view prefix = "gpu-";
    Gpus matches;
    for (const std::size_t gpu : offered) {
        if (item.size() > prefix.size() && unique_ids[gpu] != 0 &&
            fmt::format("{}{:016x}", prefix, unique_ids[gpu]).starts_with(item)) {
            matches.push_back(gpu);
        }
    }
    return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

Gpus filter(const Gpus& offered, const std::optional<std::string>& list, OnRepeat on_repeat,
            const std::vector<std::uint64_t>& unique_ids) {
    if (!list) {
        return offered;
    }
    Gpus chosen;
    for (const std::string& item : split(*list, ',')) {
        const auto gpu = named_gpu(to_lower(trim(item)), offered, unique_ids);
        const bool repeated = gpu && std::count(chosen.begin(), chosen.end(), *gpu) != 0;
        if (!gpu || (repeated && on_repeat == OnRepeat::stop)) {
            break;
        }
        if (!repeated) {
            chosen.push_back(*gpu);
        }
    }
    return chosen;
}

/// Which of the GPUs with these unique ids a HIP process sees, in its order, under this process's
/// ROCR_VISIBLE_DEVICES and then HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES.
std::vector<std::size_t> visible_gpus(const std::vector<std::uint64_t>& unique_ids) {
    Gpus all(unique_ids.size());
    std::iota(all.begin(), all.end(), 0);
    const Gpus left = filter(all, get_variable("ROCR_VISIBLE_DEVICES"), OnRepeat::stop, unique_ids);
    const auto for_hip = get_variable("HIP_VISIBLE_DEVICES");
    return filter(left, for_hip ? for_hip : get_variable("CUDA_VISIBLE_DEVICES"), OnRepeat::skip,
                  unique_ids);
}

constexpr std::string_view compute_device = "/dev/kfd";
constexpr std::uint64_t sram_ecc_capability = std::uint64_t{1} << 26;

/// A `properties` file. What it lacks reads as 0.
class Properties {
public:
    explicit Properties(std::string_view text) {
        for (const std::string& line : split_lines(text)) {
            if (const std::size_t space = line.find(' '); space != std::string::npos) {
                std::from_chars(line.data() + space + 1, line.data() + line.size(),
                                values_[line.substr(0, space)]);
            }
        }
    }

    std::uint64_t operator[](const std::string& key) const {
        const auto found = values_.find(key);
        return found != values_.end() ? found->second : 0;
    }

private:
    std::map<std::string, std::uint64_t> values_;
};

struct Node {
    std::string folder;
    /// The runtime's number, which counts CPUs and leaves out the GPUs that it cannot use.
    std::size_t id = 0;
    Properties properties;
};

struct Topology {
    std::vector<Node> gpus;
    /// A container lists all GPUs of its host, and the device cgroup denies the others.
    std::size_t denied = 0;
};

Topology read_topology(Survey& survey) {
    std::string nodes = "/sys/devices/virtual/kfd/kfd/topology/nodes";
    if (!path_exists(survey.locate(nodes))) {
        nodes = "/sys/class/kfd/kfd/topology/nodes";
    }
    Topology topology;
    std::size_t next_id = 0;
    for (const std::int64_t number : survey.numbered(nodes, "")) {
        const std::string folder = fmt::format("{}/{}", nodes, number);
        const auto text = survey.read(folder + "/properties");
        if (!text) {
            ++topology.denied;
            continue;
        }
        const Properties properties(*text);
        if (properties["simd_count"] == 0) {
            ++next_id;
            continue;
        }
        const std::string render =
            fmt::format("/dev/dri/renderD{}", properties["drm_render_minor"]);
        const int error = survey.access_error(render);
        if (error == 0) {
            topology.gpus.push_back({folder, next_id++, properties});
        } else if (error == ENOENT || error == EPERM) {
            ++topology.denied;
        } else {
            survey.inaccessible(render, error);
        }
    }
    return topology;
}

std::string processor_name(std::uint64_t major, std::uint64_t minor, std::uint64_t stepping) {
    return fmt::format("gfx{}{:x}{:x}", major, minor, stepping);
}

/// What the runtime is told to take the node for, which sysfs does not show.
std::optional<std::string> overridden_processor(Survey& survey, std::size_t node) {
    constexpr int max_major = 63;
    constexpr int max_digit = 15;
    for (const std::string& variable : {fmt::format("HSA_OVERRIDE_GFX_VERSION_{}", node),
                                        std::string("HSA_OVERRIDE_GFX_VERSION")}) {
        const auto text = get_variable(variable.c_str());
        if (!text) {
            continue;
        }
        const auto version = Version::try_parse(*text);
        if (version && split(*text, '.').size() == 3 && version->major() > 0 &&
            version->major() <= max_major && version->minor() <= max_digit &&
            version->part(2) <= max_digit) {
            return processor_name(version->major(), version->minor(), version->part(2));
        }
        survey.unusable(fmt::format("{} is `{}`, which ROCm refuses", variable, *text),
                        "unset it, or give three decimal numbers: `9.0.10` for gfx90a");
    }
    return std::nullopt;
}

bool is_integrated(std::string_view processor) {
    return contains(Strings{"gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036",
                            "gfx1037", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"},
                    processor);
}

Value describe_gpu(Survey& survey, const Node& node) {
    const Properties& properties = node.properties;
    const std::uint64_t version = properties["gfx_target_version"];
    const std::uint64_t major = version / 10000;
    // Old kernels do not give the version.
    const std::string real =
        version != 0 ? processor_name(major, version / 100 % 100, version % 100) : "";
    const std::string processor = overridden_processor(survey, node.id).value_or(real);

    Value gpu = Value::object();
    if (!processor.empty()) {
        gpu.set("arch", processor);
    }
    if (has_sramecc_mode(processor)) {
        gpu.set("sramecc", (properties["capability"] & sram_ecc_capability) != 0);
    }
    if (has_xnack_mode(processor)) {
        gpu.set("xnack", get_variable("HSA_XNACK") == "1");
    }
    if (properties["simd_per_cu"] != 0) {
        constexpr std::uint64_t first_rdna_major = 10;
        const std::uint64_t units = properties["simd_count"] / properties["simd_per_cu"];
        gpu.set("cu_count", major >= first_rdna_major ? units / 2 : units);
    }
    const Properties bank(survey.read(node.folder + "/mem_banks/0/properties").value_or(""));
    for (const auto& [attribute, value] : {std::pair{"pci_chip_id", properties["device_id"]},
                                           {"thread_warp_size", properties["wave_front_size"]},
                                           {"memory", bank["size_in_bytes"]}}) {
        if (value != 0) {
            gpu.set(attribute, value);
        }
    }
    if (is_integrated(real)) {
        gpu.set("integrated", true);
    }
    return gpu;
}

}  // namespace

Value probe(const Value& request) {
    Survey survey(request);
    const int access_error = survey.access_error(compute_device);
    const Topology topology = read_topology(survey);
    if (topology.gpus.empty() && topology.denied == 0) {
        // Every maker's GPU is behind that one file, so it is no sign of AMD's.
        return survey
            .absent(survey.watch("/dev/dxg")
                        ? "under WSL, ROCm reaches a GPU through /dev/dxg, where khub cannot see "
                          "which it is; name it, as with `--target rocm,arch=gfx1100`"
                        : "the kernel's KFD driver lists no AMD GPU")
            .to_answer();
    }
    if (access_error != 0) {
        survey.inaccessible(compute_device, access_error);
    } else if (topology.gpus.empty()) {
        survey.unusable(fmt::format("this machine has {}, but none may be opened from here",
                                    count_of(topology.denied, "AMD GPU")),
                        "give the container or job a GPU: `--device /dev/kfd --device /dev/dri`");
    }

    std::vector<Value> gpus;
    std::vector<std::uint64_t> unique_ids;
    for (const Node& node : topology.gpus) {
        gpus.push_back(describe_gpu(survey, node));
        unique_ids.push_back(node.properties["unique_id"]);
    }
    // Each of these faults stops the runtime from starting at all.
    if (!survey.has_fault()) {
        for (const std::size_t index : visible_gpus(unique_ids)) {
            survey.add_device(gpus[index]);
        }
    }
    if (!survey.has_devices()) {
        survey.absent(
            "ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES hides every "
            "AMD GPU");
    }
    return survey.to_answer();
}

}  // namespace khub::plugin
