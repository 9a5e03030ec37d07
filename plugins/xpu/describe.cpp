#include "sdk/description.hpp"
#include "sdk/plugin.hpp"
#include "xpu/chips.hpp"

namespace khub::plugin {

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

}  // namespace khub::plugin
