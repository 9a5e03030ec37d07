#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "cli/options.hpp"
#include "storage/storage.hpp"

namespace khub::registry {

/// The file in the registry's folder to which the first start writes the admin token.
inline constexpr std::string_view admin_token_file = "admin-token";

/// The parsed command line, by option name.
struct Arguments {
    std::map<std::string_view, Strings> given;

    [[nodiscard]] bool has(std::string_view name) const { return given.contains(name); }
    [[nodiscard]] std::string get(std::string_view name, std::string_view fallback = {}) const {
        return has(name) ? given.at(name).back() : std::string(fallback);
    }
    [[nodiscard]] Strings all(std::string_view name) const {
        return has(name) ? given.at(name) : Strings();
    }
    [[nodiscard]] StorageOptions storage() const {
        return {get("DIR"), get("--database"), get("--blobs")};
    }
};

struct Subcommand {
    /// `gc`, or a group and a name: `token create`.
    std::string_view name;
    std::string_view summary;
    /// What follows the name in the help's example.
    std::string_view example;
    std::vector<OptionSpec> options;
    /// Returns the exit status.
    int (*run)(const Arguments&);
};

Subcommand serve_command();
std::vector<Subcommand> admin_commands();

}  // namespace khub::registry
