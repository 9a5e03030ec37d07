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

// Offline verification. An invalid signature is `Errc::integrity`. A signature that cannot be
// checked, because its authority, log or key is unknown, is `Errc::untrusted`. Messages call the
// signature "it", so the caller must add context.

/// Returns who signed `artifact` with the bundle's certificate. The caller decides whether to trust
/// that signer.
Identity verify_keyless(const Bundle& bundle, std::string_view artifact, const TrustedRoot& root);

/// Returns which of the keys signed `artifact`. The bundle need not be in any log, but any log
/// entries and timestamps that it has must be valid.
PublicKey verify_with_keys(const Bundle& bundle, std::string_view artifact,
                           const std::vector<PublicKey>& keys, const TrustedRoot& root);

// The steps of verification. Each throws `Errc::integrity` if its check fails, and
// `Errc::untrusted` if the trusted root lacks the authority or log that the check needs.

/// The log entry must record this exact signature. Otherwise any genuine entry could be used to
/// prove a time of signing. `signer` is the certificate or the public key, in DER.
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
