#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"
#include "sdk/staged.hpp"
#include "xpu/chips.hpp"

namespace khub::plugin {
namespace {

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
    return files.to_answer({"libze_loader.so.1", "libOpenCL.so.1"});
}

}  // namespace khub::plugin
