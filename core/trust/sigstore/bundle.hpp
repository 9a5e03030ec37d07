#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "trust/keys.hpp"

namespace khub::sigstore {

// Sigstore's files are protobuf messages written as JSON, where an empty or zero member may be left
// out. These throw `Errc::invalid_input`.

/// Decodes a member in base64.
std::string read_bytes(const Value& value);
std::string read_bytes(const Value& object, std::string_view key);

/// A count or an index, which protobuf writes as a decimal string.
std::uint64_t read_unsigned(const Value& object, std::string_view key);

/// An RFC 3339 time, in milliseconds since 1970.
std::int64_t read_time(const Value& value);

inline constexpr std::size_t max_bundle_bytes = std::size_t{1} << 20;
/// The limit on a bundle's log entries, and on its timestamps.
inline constexpr std::size_t max_bundle_witnesses = 32;

// The strings in these structs hold raw bytes, already decoded from base64.

struct InclusionProof {
    std::uint64_t index = 0;
    std::uint64_t tree_size = 0;
    std::string root_hash;
    Strings hashes;
    std::string checkpoint;
};

/// A record in a transparency log.
struct LogEntry {
    std::string log_id;
    std::uint64_t index = 0;
    std::string kind;
    std::string version;
    std::string body;
    /// Seconds since 1970. This time can be trusted only if there is a `promise`.
    std::uint64_t integrated_time = 0;
    /// Rekor v1's signed entry timestamp, or empty.
    std::string promise;
    std::optional<InclusionProof> proof;
};

/// A DSSE envelope's content.
struct Envelope {
    std::string payload_type;
    std::string payload;

    /// The bytes that the envelope's signature covers.
    [[nodiscard]] std::string signed_bytes() const;
};

/// A Sigstore bundle of version 0.1, 0.2 or 0.3.
struct Bundle {
    /// The signer's certificate, in DER. Empty if the bundle was signed with a plain key.
    std::string certificate;
    /// Which key the signer claims to have used. Not verified.
    std::string key_hint;
    std::string signature;
    /// Present when the signature covers a statement about the file, and not the file itself.
    std::optional<Envelope> envelope;
    /// The hash that the signer claims the file has. May be absent.
    std::optional<SignatureHash> hash;
    std::string stated_digest;
    std::vector<LogEntry> log_entries;
    /// RFC 3161 responses.
    Strings timestamps;

    /// Throws `Errc::integrity` for a malformed bundle, and `Errc::untrusted` for a kind that this
    /// khub does not know.
    static Bundle parse(std::string_view text);
};

/// The text of a bundle that signs `artifact` with a key, and is in no log.
std::string sign_with_key(std::string_view artifact, const PrivateKey& key);

}  // namespace khub::sigstore
