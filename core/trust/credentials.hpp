#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace khub {

/// The tokens that `khub auth login` stored, one for each origin (`https://host[:port]`, as the
/// hub layer spells it). Only the user can read the file, and no error quotes it.
class Credentials {
public:
    /// `config_folder` is `~/.config/khub`. Reads nothing yet.
    explicit Credentials(const fs::path& config_folder)
        : file_(config_folder / "credentials.json") {}

    [[nodiscard]] const fs::path& file() const { return file_; }
    [[nodiscard]] std::optional<std::string> token_for(std::string_view origin) const;

    void store(std::string_view origin, std::string_view token) const;
    /// Returns false if no token was stored for `origin`.
    [[nodiscard]] bool remove(std::string_view origin) const;

private:
    fs::path file_;
};

}  // namespace khub
