#pragma once

#include <khub/khub.h>

#include <span>
#include <string>
#include <vector>

#include "format/schema.hpp"

namespace khub {

/// A schema that calls are checked against. Only `explain` allocates.
class CallSignature {
public:
    explicit CallSignature(Schema schema);
    // Not copyable, because the defaults point into the schema and the lists. A move keeps those
    // addresses.
    CallSignature(CallSignature&&) noexcept = default;
    CallSignature(const CallSignature&) = delete;

    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] const std::vector<SchemaParameter>& parameters() const {
        return schema_.parameters;
    }

    [[nodiscard]] bool fits(std::span<const khub_value> arguments) const;
    /// Says why the arguments do not fit. Call it only if `fits` returned false.
    [[nodiscard]] std::string explain(std::span<const khub_value> arguments) const;
    /// The value to pass for a parameter that the call left out.
    [[nodiscard]] const khub_value& default_of(std::size_t index) const { return defaults_[index]; }

private:
    [[nodiscard]] bool takes_count(std::size_t count) const;
    /// The index of the first argument of the wrong type, or `arguments.size()` if there is none.
    [[nodiscard]] std::size_t first_misfit(std::span<const khub_value> arguments) const;

    Schema schema_;
    std::string text_;
    std::size_t required_ = 0;
    /// For each parameter, a bit mask of the value kinds that fit without further checks.
    std::vector<std::uint32_t> plain_kinds_;
    std::vector<khub_value> defaults_;
    std::vector<std::vector<khub_value>> default_lists_;
};

}  // namespace khub
