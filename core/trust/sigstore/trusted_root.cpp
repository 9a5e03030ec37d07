#include "trust/sigstore/trusted_root.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/json.hpp"
#include "trust/sigstore/bundle.hpp"

namespace khub {

/// trusted_root.json; docs/security.md says where it comes from.
std::span<const EmbeddedFile> embedded_trusted_root();

namespace sigstore {
namespace {

constexpr std::string_view media_type_start = "application/vnd.dev.sigstore.trustedroot";

Period read_period(const Value& owner) {
    const Value& period = owner.at("validFor");
    const Value* end = period.find("end");
    return {.start = read_time(period.at("start")),
            .end = end != nullptr ? read_time(*end) : Period{}.end};
}

std::vector<TrustedLog> read_logs(const Value& root, std::string_view key) {
    std::vector<TrustedLog> logs;
    for (const Value& log : root.items_or_empty(key)) {
        logs.push_back({.id = read_bytes(log.at("logId").at("keyId")),
                        .key = read_bytes(log.at("publicKey").at("rawBytes")),
                        .valid = read_period(log.at("publicKey"))});
    }
    return logs;
}

std::vector<TrustedAuthority> read_authorities(const Value& root, std::string_view key) {
    std::vector<TrustedAuthority> authorities;
    for (const Value& authority : root.items_or_empty(key)) {
        const auto& chain = authority.at("certChain").items_or_empty("certificates");
        if (chain.empty()) {
            throw authority.error(fmt::format("an entry of `{}` has no certificate", key));
        }
        authorities.push_back({.certificate = read_bytes(chain.front().at("rawBytes")),
                               .valid = read_period(authority)});
    }
    return authorities;
}

}  // namespace

TrustedRoot TrustedRoot::parse(std::string_view text, std::string_view origin) {
    const Value root = parse_json(text, origin);
    if (!root.optional_string("mediaType").value_or("").starts_with(media_type_start)) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is not a Sigstore trusted root", origin));
    }
    return {.signature_logs = read_logs(root, "tlogs"),
            .certificate_logs = read_logs(root, "ctlogs"),
            .certificate_authorities = read_authorities(root, "certificateAuthorities"),
            .timestamp_authorities = read_authorities(root, "timestampAuthorities")};
}

TrustedRoot TrustedRoot::load(const std::optional<fs::path>& file) {
    return file ? parse(read_file(*file, max_trusted_root_bytes), file->string())
                : parse(embedded_trusted_root().front().content, "the built-in trusted root");
}

const TrustedLog* find_log(const std::vector<TrustedLog>& logs, std::string_view id) {
    const auto found = std::ranges::find(logs, id, &TrustedLog::id);
    return found != logs.end() ? &*found : nullptr;
}

PublicKey key_of(const TrustedLog& log) {
    auto key = PublicKey::from_der(log.key);
    if (!key) {
        throw Error(Errc::invalid_input, "the trusted root holds a malformed key");
    }
    return *key;
}

}  // namespace sigstore
}  // namespace khub
