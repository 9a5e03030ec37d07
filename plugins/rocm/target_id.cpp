#include "rocm/target_id.hpp"

#include <array>

#include "base/text.hpp"

namespace khub::plugin {
namespace {

// A table, since names mislead: gfx9-generic leaves out gfx90a, and gfx12-generic gfx1250.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> generic_targets{{
    {"gfx9-generic", "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c"},
    {"gfx9-4-generic", "gfx940 gfx941 gfx942 gfx950"},
    {"gfx10-1-generic", "gfx1010 gfx1011 gfx1012 gfx1013"},
    {"gfx10-3-generic", "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036"},
    {"gfx11-generic", "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1154"},
    {"gfx11-7-generic", "gfx1170 gfx1171 gfx1172"},
    {"gfx12-generic", "gfx1200 gfx1201"},
    {"gfx12-5-generic", "gfx1250 gfx1251"},
    {"gfx13-generic", "gfx1310"},
}};

bool is_processor(std::string_view name) {
    constexpr std::string_view prefix = "gfx";
    if (!name.starts_with(prefix)) {
        return false;
    }
    name.remove_prefix(prefix.size());
    return name.ends_with("-generic") ||
           (name.size() >= 3 && name.size() <= 4 &&
            name.find_first_not_of("0123456789abcdef") == std::string_view::npos);
}

}  // namespace

std::optional<TargetId> TargetId::parse(std::string_view text) {
    const Strings parts = split(to_lower(trim(text)), ':');
    if (!is_processor(parts.front())) {
        return std::nullopt;
    }
    TargetId id{.processor = parts.front()};
    for (std::size_t index = 1; index < parts.size(); ++index) {
        const std::string& part = parts[index];
        if (!id.sramecc && (part == "sramecc+" || part == "sramecc-")) {
            id.sramecc = part.back() == '+';
        } else if (!id.xnack && (part == "xnack+" || part == "xnack-")) {
            id.xnack = part.back() == '+';
        } else {
            return std::nullopt;
        }
    }
    return id;
}

std::optional<bool> TargetId::covers(std::string_view device_processor) const {
    if (!is_generic()) {
        return processor == device_processor;
    }
    for (const auto& [name, members] : generic_targets) {
        if (name == processor) {
            return contains(split(members, ' '), device_processor);
        }
    }
    return std::nullopt;
}

std::string TargetId::to_string() const {
    std::string text = processor;
    if (sramecc) {
        text += *sramecc ? ":sramecc+" : ":sramecc-";
    }
    if (xnack) {
        text += *xnack ? ":xnack+" : ":xnack-";
    }
    return text;
}

bool has_sramecc_mode(std::string_view processor) {
    return contains(Strings{"gfx906", "gfx908", "gfx90a", "gfx940", "gfx941", "gfx942", "gfx950"},
                    processor);
}

bool has_xnack_mode(std::string_view processor) {
    return processor.starts_with("gfx9") || processor.starts_with("gfx101");
}

}  // namespace khub::plugin
