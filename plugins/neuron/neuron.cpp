#include <fmt/format.h>

#include <algorithm>

#include "base/process.hpp"
#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"
#include "sdk/probing.hpp"

namespace khub::plugin {
namespace {

constexpr std::string_view device_class = "/sys/class/neuron_device";
constexpr std::int64_t amazon_vendor = 0x1d0f;

bool has_device_on_bus(const Survey& survey) {
    // The vendor also makes the network and disk devices of every instance.
    const auto devices = survey.pci_devices(amazon_vendor);
    return std::ranges::any_of(devices, [](const PciDevice& device) {
        return device.id >> 12 == 0x7 && (device.id & 0xfc) == 0x64;
    });
}

/// The device's own `arch_type` is `NDv3` for both Inf2 and Trn2, so it does not decide alone.
std::optional<std::string> arch_of(const Survey& survey, const std::string& folder) {
    std::string instance =
        to_lower(survey.read(folder + "/info/architecture/instance_type").value_or(""));
    if (glob_match("inf[1-9]*", instance) || glob_match("trn[1-9]*", instance)) {
        return instance;
    }
    const auto core = survey.read(folder + "/neuron_core0/info/architecture/arch_type");
    if (core == "NCv2") {
        return survey.read(folder + "/info/architecture/arch_type") == "NDv2" ? "trn1" : "inf2";
    }
    if (core == "NCv1" || core == "NCv3") {
        return core == "NCv1" ? "inf1" : "trn2";
    }
    return std::nullopt;
}

/// How many of the cores from `first` up to `end` a list such as `0-3,8` names; nothing for a bad
/// list.
std::optional<std::int64_t> count_listed(std::string_view list, std::int64_t first,
                                         std::int64_t end) {
    std::vector<bool> listed(end - first);
    for (const std::string& item : split(list, ',')) {
        const Strings ends = split(item, '-');
        const auto low = parse_integer(trim(ends.front()));
        const auto high = parse_integer(trim(ends.back()));
        if (ends.size() > 2 || !low || !high) {
            return std::nullopt;
        }
        for (std::int64_t core = std::max(*low, first); core <= std::min(*high, end - 1); ++core) {
            listed[core - first] = true;
        }
    }
    return std::count(listed.begin(), listed.end(), true);
}

}  // namespace

Value describe(const Value& /*request*/) {
    const Value options = Value::array({
        option("arch", "string", "the chip, by its instance family: inf2, trn1, trn2"),
        option("core_count", "integer", "the visible NeuronCores of the device"),
    });
    return Value::object({{"kind", "neuron"},
                          {"summary", "AWS Trainium and Inferentia"},
                          {"device_type", 18},
                          {"keys", Strings{"neuron"}},
                          {"probe_variables", Strings{"NEURON_RT_VISIBLE_CORES"}},
                          {"built_into_torch", true},
                          {"options", options}});
}

Value normalize(const Value& request) {
    Value target = request.at("target");
    if (const auto given = target.optional_string("arch")) {
        // Instance types such as `trn1n.32xlarge` add to the family's name.
        const std::string arch = to_lower(*given).substr(0, 4);
        if (!glob_match("inf[1-9]", arch) && !glob_match("trn[1-9]", arch)) {
            throw Error(
                Errc::invalid_input,
                fmt::format("the `arch` of a neuron target is like `trn2` or `inf2`, not `{}`",
                            *given));
        }
        target.set("arch", arch);
    }
    return Value::object({{"target", target}});
}

Value probe(const Value& request) {
    Survey survey(request);
    survey.watch(device_class);
    const auto numbers = survey.numbered(device_class, "neuron");
    if (numbers.empty()) {
        return (has_device_on_bus(survey)
                    ? survey.unusable(
                          "there is a Neuron device, but its kernel module is not loaded",
                          "install aws-neuronx-dkms, and run `sudo modprobe neuron`")
                    : survey.absent("there is no Neuron device"))
            .to_answer();
    }

    const auto visible = get_nonempty_variable("NEURON_RT_VISIBLE_CORES");
    std::optional<std::pair<std::string, int>> denied;
    std::int64_t first_core = 0;
    for (const std::int64_t number : numbers) {
        const std::string file = fmt::format("/dev/neuron{}", number);
        if (const int error = survey.access_error(file)) {
            denied = denied.value_or(std::pair(file, error));
            continue;
        }
        const std::string folder = fmt::format("{}/neuron{}", device_class, number);
        // Only root may read `core_count`.
        const std::int64_t cores = std::ssize(survey.numbered(folder, "neuron_core"));
        const auto usable =
            visible ? count_listed(*visible, first_core, first_core + cores) : cores;
        first_core += cores;
        if (!usable) {
            survey.unusable(fmt::format("NEURON_RT_VISIBLE_CORES is `{}`", *visible),
                            "unset it, or give numbers and ranges: `0-3,8`");
        } else if (*usable > 0 || !visible) {
            survey.add_device(
                Value::object({{"arch", arch_of(survey, folder)},
                               {"model", survey.read(folder + "/info/architecture/device_name")},
                               {"core_count", *usable}}));
        }
    }
    // A container lists all devices of its host, so being denied some of them is no fault.
    if (!survey.has_devices() && denied) {
        survey.inaccessible(denied->first, denied->second);
    } else if (!survey.has_devices()) {
        survey.absent("NEURON_RT_VISIBLE_CORES hides every Neuron device");
    }
    return survey.to_answer();
}

Value judge(const Value& request) {
    const OfferedBuild build(request);
    const auto arch = request.at("target").optional_string("arch");
    Assessment assessment;
    if (assessment.can_compare_archs(build, arch, "Neuron device")) {
        if (std::ranges::any_of(build.archs, [&](const std::string& listed) {
                return to_lower(listed) == *arch;
            })) {
            assessment.code = "native";
        } else {
            assessment.refuse_archs(build, *arch);
        }
    }
    return assessment.to_answer();
}

Value install(const Value& request) {
    StagedFiles files(request);
    files.list_runtime({"libnrt.", "libnccom."});
    return files.to_answer();
}

}  // namespace khub::plugin
