#pragma once

#include <cstdint>
#include <string>

#include "api/call.hpp"

namespace khub::registry {

/// Leave to upload one LFS object. Clients send no token with its bytes, so it travels signed in
/// the URL, where any process of the registry can check it.
struct UploadTicket {
    std::string repo_id;
    std::string token_id;
    std::string sha256;
    std::uint64_t size = 0;
    /// 0 when the object comes in one piece.
    std::uint64_t part_bytes = 0;
    /// Keeps apart the parts of two uploads of one object.
    std::string upload_id;
    Timestamp expires_at = 0;

    static UploadTicket issue(Call& call, const Repo& repo, std::string sha256, std::uint64_t size,
                              bool in_parts);
    /// Reads the call's ticket, and has the call act as its token. Throws a 403 if the ticket is
    /// forged or expired, or the token has been revoked.
    static UploadTicket redeem(Call& call);

    /// `ticket=...`.
    [[nodiscard]] std::string to_query(const Registry& registry) const;

    [[nodiscard]] std::uint64_t part_count() const;
    /// Parts count from 1.
    [[nodiscard]] std::uint64_t part_size(std::uint64_t part) const;
    [[nodiscard]] std::string part_key(std::uint64_t part) const;
};

}  // namespace khub::registry
