#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/value.hpp"
#include "hub/hub_token.hpp"
#include "trust/policy.hpp"

namespace khub {

/// A project's files, parsed but not interpreted.
struct ProjectSource {
    fs::path folder;
    /// `khub.toml` if there is one, else `pyproject.toml`.
    fs::path file;
    /// All of `khub.toml`, or `[tool.khub]`; null if there is neither.
    Value tables;
    /// `[tool.kernels.dependencies]` of `pyproject.toml`, or null.
    Value kernels_table;

    /// The project in exactly this folder.
    static std::optional<ProjectSource> open(const fs::path& folder);
    /// The project in this folder or the nearest above it.
    static std::optional<ProjectSource> find(const fs::path& folder);

    friend bool operator==(const ProjectSource&, const ProjectSource&) = default;
};

/// The options that work after any command.
struct GlobalOptions {
    std::optional<std::string> hub;
    std::optional<std::string> cache;
    std::optional<std::string> python;
    std::optional<std::string> backend;
    std::optional<std::string> trusted_root;
    Strings targets;
    Strings catalogs;
    bool offline = false;
    bool trust = false;
};

/// A value, and the flag, variable or file that it came from.
struct Setting {
    std::string value;
    std::string source;
};

struct HubSetting {
    /// Without a final slash.
    std::string endpoint;
    std::string source;
    /// False if only a project file names the hub. Such a hub gets its own cache root, and khub
    /// ignores which publishers it marks as trusted.
    bool known_to_user = true;
};

/// Flags, variables, the project file and the user's config, in their order of precedence.
class Settings {
public:
    /// Reads the config and the project file. Throws `Errc::invalid_input`.
    Settings(GlobalOptions options, fs::path working_folder);

    /// The options as given, with `KHUB_*` variables in place of absent flags.
    [[nodiscard]] const GlobalOptions& options() const { return options_; }
    [[nodiscard]] const fs::path& working_folder() const { return working_folder_; }
    [[nodiscard]] const std::optional<ProjectSource>& project() const { return project_; }
    /// `~/.config/khub`.
    [[nodiscard]] const fs::path& config_folder() const { return config_folder_; }
    [[nodiscard]] fs::path config_file() const { return config_folder_ / "config.toml"; }
    /// `~/.cache/khub`: cached results for this user, all of which can be computed again.
    [[nodiscard]] static fs::path memo_folder();

    /// The default hub, or the one that a project's dependency names by name or URL.
    [[nodiscard]] HubSetting hub(const std::optional<std::string>& name = {}) const;
    /// The URL that the project file alone gives for the hub `name`, or for its default hub. The
    /// user's flags, variables and config are ignored.
    [[nodiscard]] std::optional<std::string> endpoint_in_project(
        const std::optional<std::string>& name) const;
    /// The token for a hub. Its value is empty if there is none, or if `token_may_travel_to`
    /// forbids sending it.
    [[nodiscard]] TokenSetting token_for(const HubSetting& hub) const;
    /// Whether this endpoint is HTTPS or loopback, or the config allows plain HTTP for it.
    [[nodiscard]] bool token_may_travel_to(const std::string& endpoint) const;

    [[nodiscard]] Setting cache() const;
    [[nodiscard]] fs::path cache_root_for(const HubSetting& hub) const;
    /// The cache root for a hub that only a project names.
    static fs::path project_hub_root(const fs::path& cache, const std::string& endpoint);
    /// The cache, then the `project_hub_root`s that exist inside it.
    [[nodiscard]] std::vector<fs::path> cache_roots() const;

    /// The flag, variable or file that turned offline mode on, if any did.
    [[nodiscard]] std::optional<std::string> offline() const;
    [[nodiscard]] std::vector<fs::path> catalog_files() const;
    [[nodiscard]] TrustOptions trust_options() const;
    /// The project's `[targets]`, or an empty object.
    [[nodiscard]] Value named_targets() const;

private:
    [[nodiscard]] const Value* in_project(std::string_view key) const;
    [[nodiscard]] std::optional<Setting> users_hub_choice(bool overrides_only) const;
    [[nodiscard]] HubSetting resolve_hub(const Setting& choice, bool by_user) const;

    GlobalOptions options_;
    bool hub_from_flag_;
    bool cache_from_flag_;
    fs::path working_folder_;
    fs::path config_folder_;
    Value config_ = Value::object();
    std::optional<ProjectSource> project_;
};

}  // namespace khub
