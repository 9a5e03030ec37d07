#pragma once

#include <string_view>

#include "base/value.hpp"

namespace khub::plugin {

/// An item of `options` in the answer to `describe`.
inline Value option(std::string_view name, std::string_view type, std::string_view help,
                    const Value& fallback = {}) {
    return Value::object({{"name", name}, {"type", type}, {"help", help}, {"default", fallback}});
}

/// The option that every probe of a GPU's memory fills.
inline Value memory_option() {
    return option("memory", "integer", "the device's memory in bytes");
}

}  // namespace khub::plugin
