#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "http/http.hpp"

namespace khub {

/// Hugging Face's `stored_tokens`: an INI file with a section for each login. Lines that are not
/// replaced are preserved exactly.
class StoredTokens {
public:
    explicit StoredTokens(std::string_view text) : lines_(split_lines(text)) {}

    [[nodiscard]] std::optional<std::string> section_with(std::string_view token) const;
    [[nodiscard]] std::optional<std::string> get(std::string_view section,
                                                 std::string_view key) const;
    /// Sets an existing key, or removes the key if `value` is absent.
    void replace(std::string_view section, std::string_view key,
                 const std::optional<std::string>& value);
    [[nodiscard]] std::string to_text() const { return join(lines_, "\n") + "\n"; }

private:
    Strings lines_;
};

/// Returns the token to use in place of `token`, which was read from `token_file`. A browser login
/// with under a day left is renewed at `endpoint` and saved, as `huggingface_hub` does. A failure
/// is only a warning.
std::string renew_browser_login(const fs::path& token_file, const std::string& token,
                                const std::string& endpoint, const HttpOptions& options,
                                Reporter& reporter);

}  // namespace khub
