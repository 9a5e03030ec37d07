#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

struct evp_pkey_st;

namespace khub {

inline constexpr std::size_t max_key_bytes = std::size_t{64} << 10;

/// A hash function that signatures are made over.
struct SignatureHash {
    /// As bundles and Rekor v2 spell it.
    std::string_view protobuf_name = "SHA2_256";
    /// As OpenSSL and Rekor v1 spell it.
    const char* name = "sha256";

    static std::optional<SignatureHash> from_protobuf_name(std::string_view text);
    /// The raw digest.
    [[nodiscard]] std::string of(std::string_view bytes) const;
};

/// An ECDSA, RSA or Ed25519 key.
class PublicKey {
public:
    explicit PublicKey(std::shared_ptr<evp_pkey_st> key) : key_(std::move(key)) {}

    /// From a DER SubjectPublicKeyInfo.
    static std::optional<PublicKey> from_der(std::string_view der);
    /// Reads a PEM file. Throws `Errc::invalid_input`.
    static PublicKey load(const fs::path& file);

    [[nodiscard]] std::string der() const;
    [[nodiscard]] std::string pem() const;
    /// The raw SHA-256 of `der()`.
    [[nodiscard]] std::string id() const;
    /// `key:` and the id in hex: how locks and messages name this signer.
    [[nodiscard]] std::string signer() const;

    /// The hash function that matches the key's strength.
    [[nodiscard]] SignatureHash usual_hash() const;
    [[nodiscard]] bool verifies(std::string_view message, std::string_view signature,
                                std::optional<SignatureHash> hash = std::nullopt) const;

private:
    std::shared_ptr<evp_pkey_st> key_;
};

class PrivateKey {
public:
    /// ECDSA on P-256, which every Sigstore client verifies.
    static PrivateKey generate();
    /// Reads a PEM file with an ECDSA or RSA key. Throws `Errc::invalid_input`.
    static PrivateKey load(const fs::path& file, const std::optional<std::string>& password);

    /// PKCS #8, encrypted if there is a password.
    [[nodiscard]] std::string pem(const std::optional<std::string>& password) const;
    [[nodiscard]] PublicKey public_key() const { return PublicKey(key_); }
    /// Signs the message's `usual_hash`.
    [[nodiscard]] std::string sign(std::string_view message) const;

private:
    explicit PrivateKey(std::shared_ptr<evp_pkey_st> key) : key_(std::move(key)) {}
    std::shared_ptr<evp_pkey_st> key_;
};

/// The variable that holds a private key's password.
inline constexpr const char* key_password_variable = "KHUB_KEY_PASSWORD";

/// The DER inside the first block of a PEM text.
std::optional<std::string> pem_content(std::string_view pem);

}  // namespace khub
