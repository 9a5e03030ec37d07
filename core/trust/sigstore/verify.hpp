#pragma once

#include <string_view>
#include <vector>

#include "trust/keys.hpp"
#include "trust/sigstore/bundle.hpp"
#include "trust/sigstore/certificate.hpp"
#include "trust/sigstore/trusted_root.hpp"

// Offline verification. A failed check is `Errc::integrity`: the signature is invalid. An unknown
// authority, log or key is `Errc::untrusted`: it is uncheckable. Messages speak of the signature as
// "it", for the caller to put in context.

namespace khub::sigstore {

/// Returns who signed `artifact` with the bundle's certificate. Whether to trust them is the
/// caller's question.
Identity verify_keyless(const Bundle& bundle, std::string_view artifact, const TrustedRoot& root);

/// Returns which of the keys signed `artifact`. The bundle need not be in any log, but the entries
/// and timestamps that it has must hold.
PublicKey verify_with_keys(const Bundle& bundle, std::string_view artifact,
                           const std::vector<PublicKey>& keys, const TrustedRoot& root);

}  // namespace khub::sigstore
