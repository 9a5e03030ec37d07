#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "http/http.hpp"

namespace khub {

/// Hugging Face's `stored_tokens`: an INI file with a section for each login. What is not set here
/// keeps its bytes.
class StoredTokens {
public:
    explicit StoredTokens(std::string_view text) : lines_(split_lines(text)) {}

    [[nodiscard]] std::optional<std::string> section_with(std::string_view token) const;
    [[nodiscard]] std::optional<std::string> get(std::string_view section,
                                                 std::string_view key) const;
    /// Changes a key that is there, or removes it.
    void replace(std::string_view section, std::string_view key,
                 const std::optional<std::string>& value);
    [[nodiscard]] std::string to_text() const { return join(lines_, "\n") + "\n"; }

private:
    Strings lines_;
};

/// The token to use in place of `token`, which is in `token_file`. A browser login with under a day
/// left is renewed at `endpoint` and stored, as Python does it. A failure is only a warning.
std::string renew_browser_login(const fs::path& token_file, const std::string& token,
                                const std::string& endpoint, const HttpOptions& options,
                                Reporter& reporter);

}  // namespace khub
