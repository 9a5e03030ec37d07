#include "wheel/logins.hpp"

#include "base/encoding.hpp"
#include "base/process.hpp"
#include "base/toml.hpp"

namespace khub {
namespace {

constexpr std::size_t max_login_file_bytes = std::size_t{1} << 20;

/// Cuts off the next word, which may be in quotes; nothing at the end.
std::optional<std::string> cut_netrc_word(std::string_view& text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (text.empty()) {
        return std::nullopt;
    }
    const bool is_quoted = text.front() == '"';
    const std::string_view ends = is_quoted ? "\"" : " \t\r\n";
    std::string word;
    std::size_t at = is_quoted ? 1 : 0;
    for (; at < text.size() && ends.find(text[at]) == std::string_view::npos; ++at) {
        at += text[at] == '\\' && at + 1 < text.size() ? 1 : 0;
        word += text[at];
    }
    text.remove_prefix(std::min(at + (is_quoted ? 1 : 0), text.size()));
    return word;
}

/// An unreadable file counts as having no logins. Its errors are hidden, since they may quote a
/// password.
std::optional<IndexLogin> find_in_uv_store(const Url& url) {
    std::optional<IndexLogin> found;
    std::size_t longest = 0;
    try {
        const Value store = parse_toml(read_file(uv_credentials_file(), max_login_file_bytes), "");
        for (const Value& entry : store.items_or_empty("credential")) {
            const std::string start = Url::parse(entry.at("service").as_string()).as_base() + "/";
            if (start.size() > longest && (url.as_base() + "/").starts_with(start) &&
                entry.find("password") != nullptr) {
                longest = start.size();
                found = {entry.optional_string("username").value_or(""),
                         entry.at("password").as_string()};
            }
        }
    } catch (const Error&) {
        return found;
    }
    return found;
}

}  // namespace

std::optional<IndexLogin> IndexLogin::cut_from(std::string& url) {
    const std::size_t scheme = url.find("://");
    if (scheme == std::string::npos) {
        return std::nullopt;
    }
    const std::size_t start = scheme + 3;
    const std::string authority = url.substr(start, url.find_first_of("/?#", start) - start);
    const std::size_t at = authority.rfind('@');
    if (at == std::string::npos) {
        return std::nullopt;
    }
    url.erase(start, at + 1);
    const auto decoded = [](const std::string& text) {
        return percent_decode(text).value_or(text);
    };
    const std::size_t colon = std::min(authority.find(':'), at);
    return IndexLogin{decoded(authority.substr(0, colon)),
                      colon < at ? decoded(authority.substr(colon + 1, at - colon - 1)) : ""};
}

std::string IndexLogin::header() const {
    return "Basic " + to_base64(user + ":" + password);
}

std::optional<IndexLogin> find_in_netrc(std::string_view text, std::string_view host,
                                        bool or_default) {
    std::optional<IndexLogin> named;
    std::optional<IndexLogin> fallback;
    IndexLogin other;
    IndexLogin* entry = &other;
    while (const auto word = cut_netrc_word(text)) {
        if (word == "machine") {
            const bool is_wanted = to_lower(cut_netrc_word(text).value_or("")) == host && !named;
            entry = is_wanted ? &named.emplace() : &other;
        } else if (word == "default") {
            entry = &fallback.emplace();
        } else if (word == "login" || word == "user" || word == "password" || word == "account") {
            (word == "password"  ? entry->password
             : word == "account" ? other.user
                                 : entry->user) = cut_netrc_word(text).value_or("");
        } else if (word == "macdef" || word->starts_with('#')) {
            text.remove_prefix(std::min(text.find(word == "macdef" ? "\n\n" : "\n"), text.size()));
        }
    }
    return named || !or_default ? named : fallback;
}

fs::path uv_credentials_file() {
    const fs::path data =
        get_nonempty_variable("XDG_DATA_HOME").value_or(home_folder() / ".local/share");
    return fs::path(get_nonempty_variable("UV_CREDENTIALS_DIR").value_or(data / "uv/credentials")) /
           "credentials.toml";
}

std::optional<IndexLogin> find_stored_login(const Url& url, bool or_default) {
    const fs::path netrc = get_nonempty_variable("NETRC").value_or(home_folder() / ".netrc");
    const auto found = is_file(netrc) ? find_in_netrc(read_file(netrc, max_login_file_bytes),
                                                      url.host(), or_default)
                                      : std::nullopt;
    return found ? found : find_in_uv_store(url);
}

}  // namespace khub
