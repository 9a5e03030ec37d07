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

/// Milliseconds since 1970. Validity is checked at the time of signing, never the current time, so
/// that old signatures stay valid.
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
    /// The first certificate of the authority's chain, which does the issuing or signing. The
    /// trusted root vouches for it directly, so it is the trust anchor and the rest of the chain
    /// need not be verified.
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
    /// Without a file, loads the trusted root of sigstore.dev, which is compiled in.
    static TrustedRoot load(const std::optional<fs::path>& file);
};

/// nullptr for an unknown id.
const TrustedLog* find_log(const std::vector<TrustedLog>& logs, std::string_view id);
/// Throws `Errc::invalid_input`.
PublicKey key_of(const TrustedLog& log);

}  // namespace khub::sigstore
