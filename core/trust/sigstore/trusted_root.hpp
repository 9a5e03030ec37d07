#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "trust/keys.hpp"

namespace khub::sigstore {

inline constexpr std::size_t max_trusted_root_bytes = std::size_t{1} << 20;

/// Milliseconds since 1970. Times are those of signing, never the clock's, so that old signatures
/// stay valid.
using Time = std::int64_t;

/// Both ends are included.
struct Period {
    Time start = 0;
    Time end = std::numeric_limits<Time>::max();

    [[nodiscard]] bool holds(Time time) const { return start <= time && time <= end; }
};

// Keys and certificates stay in DER: decoding them is slow, and a signature needs few of them.

struct TrustedLog {
    std::string id;
    std::string key;
    Period valid;
};

struct TrustedAuthority {
    /// The one that issues or signs, which is the first of its chain. The trusted root vouches for
    /// it as much as for those above it, so it is the anchor, and their slow checks are saved.
    std::string certificate;
    Period valid;
};

/// The authorities and logs of one Sigstore instance.
struct TrustedRoot {
    std::vector<TrustedLog> signature_logs;
    std::vector<TrustedLog> certificate_logs;
    std::vector<TrustedAuthority> certificate_authorities;
    std::vector<TrustedAuthority> timestamp_authorities;

    /// Throws `Errc::invalid_input`; `origin` names the text.
    static TrustedRoot parse(std::string_view text, std::string_view origin);
    /// Without a file, that of sigstore.dev, which is compiled in.
    static TrustedRoot load(const std::optional<fs::path>& file);
};

/// nullptr for an unknown id.
const TrustedLog* find_log(const std::vector<TrustedLog>& logs, std::string_view id);
/// Throws `Errc::invalid_input`.
PublicKey key_of(const TrustedLog& log);

}  // namespace khub::sigstore
