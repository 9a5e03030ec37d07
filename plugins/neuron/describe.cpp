#include <fmt/format.h>

#include "sdk/description.hpp"
#include "sdk/plugin.hpp"

namespace khub::plugin {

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

}  // namespace khub::plugin
