#include "hub/browser_login.hpp"

#include <unistd.h>

#include <ctime>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/file_lock.hpp"
#include "base/process.hpp"
#include "hub/hub_token.hpp"

namespace khub {
namespace {

constexpr std::int64_t login_margin_seconds = std::int64_t{24} * 3600;
constexpr std::size_t max_stored_tokens_bytes = std::size_t{1} << 20;
constexpr std::chrono::seconds renewal_patience{30};
constexpr unsigned secret_mode = 0600;
/// The public id of the `hf` program, to which the refresh token was issued.
constexpr const char* login_client_id = "26be6b09-91c5-47da-9861-d2d2bb7a7e36";

struct IniEntry {
    std::string_view section;
    std::string_view key;
    std::string_view value;
    std::size_t line = 0;
};

std::vector<IniEntry> entries_of(const Strings& lines) {
    std::vector<IniEntry> entries;
    std::string_view section;
    for (std::size_t index = 0; index < lines.size(); ++index) {
        const std::string_view line = trim(lines[index]);
        if (line.starts_with('[') && line.ends_with(']')) {
            section = line.substr(1, line.size() - 2);
        } else if (const auto equals = line.find('='); equals != std::string_view::npos) {
            entries.push_back(
                {section, trim(line.substr(0, equals)), trim(line.substr(equals + 1)), index});
        }
    }
    return entries;
}

StoredTokens read_stored_tokens(const fs::path& file) {
    return StoredTokens(access(file.c_str(), R_OK) == 0 ? read_file(file, max_stored_tokens_bytes)
                                                        : "");
}

bool is_due_for_renewal(const StoredTokens& stored, const std::string& section) {
    const auto expiry = parse_integer(stored.get(section, "expires_at").value_or(""));
    return stored.get(section, "refresh_token") && expiry &&
           *expiry < std::time(nullptr) + login_margin_seconds;
}

TokenGrant ask_for_renewal(const std::string& refresh_token, const std::string& endpoint,
                           const HttpOptions& options, Reporter& reporter) {
    const std::string client_id =
        get_nonempty_variable("HF_DEVICE_CODE_OAUTH_CLIENT_ID").value_or(login_client_id);
    HttpClient client(options, reporter);
    return TokenGrant::read(
        client
            .send({.method = "POST",
                   .url = endpoint + "/oauth/token",
                   .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                   .body = fmt::format("grant_type=refresh_token&refresh_token={}&client_id={}",
                                       percent_encode(refresh_token), percent_encode(client_id)),
                   .retry = false})
            .get());
}

/// Writes to the resolved path, so that a symlink is not replaced by a regular file.
void store_secret(const fs::path& file, std::string_view text) {
    std::error_code absent;
    const fs::path real = fs::canonical(file, absent);
    replace_file(absent ? file : real, text, secret_mode);
}

}  // namespace

std::optional<std::string> StoredTokens::section_with(std::string_view token) const {
    for (const IniEntry& entry : entries_of(lines_)) {
        if (entry.key == "hf_token" && entry.value == token) {
            return std::string(entry.section);
        }
    }
    return std::nullopt;
}

std::optional<std::string> StoredTokens::get(std::string_view section, std::string_view key) const {
    for (const IniEntry& entry : entries_of(lines_)) {
        if (entry.section == section && entry.key == key) {
            return std::string(entry.value);
        }
    }
    return std::nullopt;
}

void StoredTokens::replace(std::string_view section, std::string_view key,
                           const std::optional<std::string>& value) {
    for (const IniEntry& entry : entries_of(lines_)) {
        if (entry.section == section && entry.key == key) {
            lines_[entry.line] = value ? fmt::format("{} = {}", key, *value) : "";
            return;
        }
    }
}

std::string renew_browser_login(const fs::path& token_file, const std::string& token,
                                const std::string& endpoint, const HttpOptions& options,
                                Reporter& reporter) {
    const fs::path file = token_file.parent_path() / "stored_tokens";
    const fs::path lock_file = file.native() + ".lock";
    const auto active_token = [&] { return std::string(trim(read_file(token_file))); };
    std::string usable = token;
    try {
        StoredTokens stored = read_stored_tokens(file);
        const auto section = stored.section_with(token);
        if (!section) {
            // Another process may be renewing the token, and have rewritten only one of the two
            // files so far. Wait for it to finish.
            const auto done = path_exists(lock_file)
                                  ? FileLock::acquire(lock_file, renewal_patience)
                                  : std::nullopt;
            return active_token();
        }
        // Renewing invalidates the refresh token, so renew only if the new token can be saved.
        if (!is_due_for_renewal(stored, *section) || access(file.c_str(), W_OK) != 0 ||
            access(fs::absolute(file).parent_path().c_str(), W_OK) != 0) {
            return token;
        }
        const auto lock = FileLock::acquire(lock_file, renewal_patience);
        stored = read_stored_tokens(file);
        usable = stored.get(*section, "hf_token").value_or(token);
        if (usable != token || !is_due_for_renewal(stored, *section) ||
            (!lock && lock_state(lock_file) == LockState::held)) {
            return usable;
        }
        const std::string refresh_token = stored.get(*section, "refresh_token").value();
        const TokenGrant grant = ask_for_renewal(refresh_token, endpoint, options, reporter);
        usable = grant.token;
        stored.replace(*section, "hf_token", grant.token);
        stored.replace(*section, "refresh_token", grant.refresh_token.value_or(refresh_token));
        stored.replace(
            *section, "expires_at",
            grant.lifetime
                ? std::optional(std::to_string(std::time(nullptr) + grant.lifetime->count()))
                : std::nullopt);
        store_secret(file, stored.to_text());
        if (active_token() == token) {
            store_secret(token_file, grant.token);
        }
    } catch (const Error& error) {
        reporter.warning(fmt::format(
            "cannot renew the login in {}: {}{}", token_file.native(), error.message(),
            error.code() == Errc::unauthorized ? "\n  log in again with `hf auth login`" : ""));
    }
    return usable;
}

}  // namespace khub
