#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trust/keys.hpp"
#include "trust/sigstore/bundle.hpp"
#include "trust/sigstore/certificate.hpp"
#include "trust/sigstore/trusted_root.hpp"

namespace khub::sigstore {

// Offline verification. A failed check is `Errc::integrity`: the signature is invalid. An unknown
// authority, log or key is `Errc::untrusted`: it is uncheckable. Messages speak of the signature as
// "it", for the caller to put in context.

/// Returns who signed `artifact` with the bundle's certificate. Whether to trust them is the
/// caller's question.
Identity verify_keyless(const Bundle& bundle, std::string_view artifact, const TrustedRoot& root);

/// Returns which of the keys signed `artifact`. The bundle need not be in any log, but the entries
/// and timestamps that it has must hold.
PublicKey verify_with_keys(const Bundle& bundle, std::string_view artifact,
                           const std::vector<PublicKey>& keys, const TrustedRoot& root);

// The steps of `verify.cpp`. Each throws `Errc::integrity` when its check fails, and
// `Errc::untrusted` when it cannot be made because the trusted root lacks the party.

/// The entry must record this very signature, or any genuine entry could lend it a time. `signer`
/// is the certificate or the public key, in DER.
void check_entry_body(const LogEntry& entry, const Bundle& bundle, std::string_view artifact,
                      std::string_view signer);

/// The entry must lie in the tree that its checkpoint describes.
void check_inclusion(const LogEntry& entry);

/// The log must have signed the entry's checkpoint, and its promise if it has one. Returns the time
/// that the promise vouches for.
std::optional<Time> check_log_signatures(const LogEntry& entry, const TrustedLog& log);

/// Returns the time at which an RFC 3161 authority saw the signature.
Time check_timestamp(std::string_view response, std::string_view signature,
                     const TrustedRoot& root);

/// The certificate must come from a trusted authority, and its chain be valid at all these times.
/// Returns its issuer.
Certificate check_chain(const Certificate& leaf, const std::vector<Time>& times,
                        const TrustedRoot& root);

/// A certificate transparency log must have signed the certificate.
void check_certificate_timestamp(const Certificate& leaf, const Certificate& issuer,
                                 const TrustedRoot& root);

}  // namespace khub::sigstore
