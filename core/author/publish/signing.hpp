#pragma once

#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/files.hpp"

namespace khub {

class Services;

struct KeyFiles {
    fs::path private_key;
    fs::path public_key;
    std::string signer;
    bool encrypted = false;
};

/// Writes `STEM.key` and `STEM.pub`. It never replaces a file.
KeyFiles generate_key_files(const std::string& stem);

struct SignedFolder {
    std::string signer;
    Strings variants;
    /// The variants that this key had not already signed.
    Strings changed;
};

/// Checks the builds in a folder, completes their metadata and signs it, in place.
SignedFolder sign_folder(const fs::path& folder, const fs::path& key_file, Services& services,
                         Reporter& reporter);

/// A file, its Sigstore bundle, and the one signer that is expected: an identity with its issuer,
/// or the file of a public key.
struct FileSignature {
    std::string file;
    std::optional<std::string> bundle;
    std::optional<std::string> identity;
    std::optional<std::string> issuer;
    std::optional<std::string> key;
    std::optional<fs::path> trusted_root;
};

/// Returns the signer. Throws `Errc::integrity` for an invalid signature, `Errc::untrusted` for a
/// different signer, and `Errc::usage` for an invalid combination of fields.
std::string verify_file_signature(const FileSignature& request);

}  // namespace khub
