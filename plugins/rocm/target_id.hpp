#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace khub::plugin {

/// `gfx942[:sramecc±][:xnack±]`, or a generic target such as `gfx11-generic`.
struct TargetId {
    std::string processor;
    /// In code, absent means either state. In a device, it means unknown.
    std::optional<bool> sramecc;
    std::optional<bool> xnack;

    static std::optional<TargetId> parse(std::string_view text);

    [[nodiscard]] bool is_generic() const { return processor.ends_with("-generic"); }
    /// Whether its code runs on that processor; nothing for a generic target of unknown members.
    [[nodiscard]] std::optional<bool> covers(std::string_view device_processor) const;
    [[nodiscard]] std::string to_string() const;
};

bool has_sramecc_mode(std::string_view processor);
bool has_xnack_mode(std::string_view processor);

}  // namespace khub::plugin
