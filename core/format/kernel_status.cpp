#include "format/kernel_status.hpp"

#include <fmt/format.h>

#include "base/toml.hpp"
#include "format/spec.hpp"

namespace khub {

Redirect Redirect::parse(std::string_view text, std::string_view origin) {
    const Value status = parse_toml(text, origin);
    if (const Value& kind = status.at("kind"); kind.as_string() != "redirect") {
        throw kind.error(fmt::format("unknown kind of status `{}`", kind.as_string()))
            .with_hint("a newer khub may know it");
    }
    const std::string destination = status.at("destination").as_string();
    const auto revision = status.optional_string("revision");
    try {
        if (revision) {
            require_valid_revision(*revision);
        }
        return {RepoId::parse(destination), revision};
    } catch (const Error& error) {
        throw error.with_context(origin);
    }
}

}  // namespace khub
