#include "api/upload_ticket.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/encoding.hpp"
#include "common/hmac.hpp"

namespace khub::registry {
namespace {

constexpr Timestamp lifetime = Timestamp{12} * 3600 * 1000;
constexpr std::uint64_t max_parts = 1000;

std::string signature_of(const Registry& registry, std::string_view fields) {
    return to_hex(hmac_sha256(registry.upload_key, fields));
}

}  // namespace

UploadTicket UploadTicket::issue(Call& call, const Repo& repo, std::string sha256,
                                 std::uint64_t size, bool in_parts) {
    const auto part_bytes = std::max(call.registry.options.part_bytes, size / max_parts + 1);
    return {repo.id,
            call.require_token().id,
            std::move(sha256),
            size,
            in_parts && size > part_bytes ? part_bytes : 0,
            random_hex(12),
            now() + lifetime};
}

UploadTicket UploadTicket::redeem(Call& call) {
    const auto text = call.query.get("ticket");
    const auto dot = text.rfind('.');
    const auto signed_part = text.substr(0, dot);
    if (!same_secret(text.substr(dot + 1), signature_of(call.registry, signed_part))) {
        throw Refusal(403, "the upload's URL is not one that this registry gave out");
    }
    const auto fields = split(signed_part, '.');
    const auto number = [&](std::size_t index) { return parse_integer(fields.at(index)).value(); };
    UploadTicket ticket{fields.at(0),
                        fields.at(1),
                        fields.at(2),
                        static_cast<std::uint64_t>(number(3)),
                        static_cast<std::uint64_t>(number(4)),
                        fields.at(5),
                        number(6)};
    auto token = find_token_by_id(call.registry.database, ticket.token_id);
    if (!token || ticket.expires_at < now()) {
        throw Refusal(403, "the upload's URL, or the token that asked for it, is no longer valid");
    }
    call.act_as(std::move(*token));
    return ticket;
}

std::string UploadTicket::to_query(const Registry& registry) const {
    const auto fields = fmt::format("{}.{}.{}.{}.{}.{}.{}", repo_id, token_id, sha256, size,
                                    part_bytes, upload_id, expires_at);
    return fmt::format("ticket={}.{}", fields, signature_of(registry, fields));
}

std::uint64_t UploadTicket::part_count() const {
    return part_bytes == 0 ? 0 : (size + part_bytes - 1) / part_bytes;
}

std::uint64_t UploadTicket::part_size(std::uint64_t part) const {
    return std::min(part_bytes, size - (part - 1) * part_bytes);
}

std::string UploadTicket::part_key(std::uint64_t part) const {
    return fmt::format("{}{}-{}", parts_prefix, upload_id, part);
}

}  // namespace khub::registry
