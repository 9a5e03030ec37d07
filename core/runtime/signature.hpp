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
    // The defaults point into the schema and the lists, which a move leaves where they are.
    CallSignature(CallSignature&&) noexcept = default;
    CallSignature(const CallSignature&) = delete;

    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] const std::vector<SchemaParameter>& parameters() const {
        return schema_.parameters;
    }

    [[nodiscard]] bool fits(std::span<const khub_value> arguments) const;
    /// Why arguments that do not fit do not.
    [[nodiscard]] std::string explain(std::span<const khub_value> arguments) const;
    /// What stands for a parameter that a fitting call left out.
    [[nodiscard]] const khub_value& default_of(std::size_t index) const { return defaults_[index]; }

private:
    [[nodiscard]] bool takes_count(std::size_t count) const;
    /// The number of arguments if all are of their parameter's type.
    [[nodiscard]] std::size_t first_misfit(std::span<const khub_value> arguments) const;

    Schema schema_;
    std::string text_;
    std::size_t required_ = 0;
    /// By parameter, a bit for each kind of value that fits without a closer look.
    std::vector<std::uint32_t> plain_kinds_;
    std::vector<khub_value> defaults_;
    std::vector<std::vector<khub_value>> default_lists_;
};

}  // namespace khub
