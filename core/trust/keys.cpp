#include "trust/keys.hpp"

#include <fmt/format.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/x509.h>

#include <array>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "trust/openssl.hpp"

namespace khub {
namespace {

using openssl::buffer_of;
using openssl::data_of;
using openssl::own_new;

/// The PBKDF2 iteration count. OpenSSL's default of 2048 hardly slows down password guessing.
constexpr int password_iterations = 600'000;

constexpr std::array<SignatureHash, 3> signature_hashes{
    {{"SHA2_256", "sha256"}, {"SHA2_384", "sha384"}, {"SHA2_512", "sha512"}}};

auto reader_of(std::string_view text) {
    return own_new(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())),
                   BIO_free_all);
}

void require_success(int status, std::string_view action) {
    if (status != 1) {
        throw Error(Errc::failure, fmt::format("OpenSSL cannot {}", action));
    }
}

template <typename Write>
std::string written_pem(Write write) {
    const auto output = own_new(BIO_new(BIO_s_mem()), BIO_free_all);
    require_success(write(output.get()), "write a key");
    char* text = nullptr;
    const long size = BIO_get_mem_data(output.get(), &text);
    return {text, static_cast<std::size_t>(size)};
}

// Without a callback, OpenSSL would prompt on the terminal.
int give_password(char* buffer, int capacity, int /*writing*/, void* context) {
    const auto* password = static_cast<const std::string*>(context);
    if (password == nullptr || password->size() > static_cast<std::size_t>(capacity)) {
        return -1;
    }
    return static_cast<int>(password->copy(buffer, password->size()));
}

Error unreadable_private_key(const fs::path& file, std::string_view pem, bool had_password) {
    const auto problem = [&](std::string_view what) {
        return Error(Errc::invalid_input, fmt::format("`{}` {}", file.string(), what));
    };
    if (contains(pem, "SIGSTORE PRIVATE KEY") || contains(pem, "COSIGN PRIVATE KEY")) {
        return problem("is encrypted in cosign's own format")
            .with_hint(
                "sign each metadata.json with `cosign sign-blob --bundle metadata.json.sigstore`, "
                "or make a key with `khub key generate`");
    }
    if (contains(pem, "ENCRYPTED")) {
        return problem(had_password ? "does not open with this password" : "needs a password")
            .with_hint(fmt::format("give its password in {}", key_password_variable));
    }
    if (contains(pem, "PUBLIC KEY")) {
        return problem("is a public key").with_hint("sign with the private key of the pair");
    }
    return problem("is not a private key in PEM form").with_hint("make one: `khub key generate`");
}

}  // namespace

std::optional<SignatureHash> SignatureHash::from_protobuf_name(std::string_view text) {
    for (const SignatureHash& hash : signature_hashes) {
        if (hash.protobuf_name == text) {
            return hash;
        }
    }
    return std::nullopt;
}

std::string SignatureHash::of(std::string_view bytes) const {
    std::string digest(EVP_MAX_MD_SIZE, '\0');
    std::size_t size = 0;
    require_success(
        EVP_Q_digest(nullptr, name, nullptr, bytes.data(), bytes.size(), buffer_of(digest), &size),
        "hash");
    digest.resize(size);
    return digest;
}

std::optional<PublicKey> PublicKey::from_der(std::string_view der) {
    auto key = openssl::decode(d2i_PUBKEY, EVP_PKEY_free, der);
    return key ? std::optional(PublicKey(std::move(key))) : std::nullopt;
}

PublicKey PublicKey::load(const fs::path& file) {
    const std::string pem = read_file(file, max_key_bytes);
    if (auto key = from_der(pem_content(pem).value_or(""))) {
        return *key;
    }
    if (contains(pem, "PRIVATE KEY")) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is a private key", file.string()))
            .with_hint("keep it secret, and name the public key of the pair");
    }
    throw Error(Errc::invalid_input,
                fmt::format("`{}` is not a public key in PEM form", file.string()));
}

std::string PublicKey::der() const {
    return openssl::encode(i2d_PUBKEY, key_.get());
}

std::string PublicKey::pem() const {
    return written_pem([&](BIO* output) { return PEM_write_bio_PUBKEY(output, key_.get()); });
}

std::string PublicKey::id() const {
    return SignatureHash{}.of(der());
}

std::string PublicKey::signer() const {
    return "key:" + to_hex(id());
}

SignatureHash PublicKey::usual_hash() const {
    const int curve_bits = EVP_PKEY_is_a(key_.get(), "EC") == 1 ? EVP_PKEY_get_bits(key_.get()) : 0;
    if (curve_bits > 384) {
        return signature_hashes[2];
    }
    return curve_bits > 256 ? signature_hashes[1] : signature_hashes[0];
}

bool PublicKey::verifies(std::string_view message, std::string_view signature,
                         std::optional<SignatureHash> hash) const {
    // Ed25519 signs the message itself, not a hash of it.
    const char* hash_name =
        EVP_PKEY_is_a(key_.get(), "ED25519") == 1 ? nullptr : hash.value_or(usual_hash()).name;
    const auto context = own_new(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    return EVP_DigestVerifyInit_ex(context.get(), nullptr, hash_name, nullptr, nullptr, key_.get(),
                                   nullptr) == 1 &&
           EVP_DigestVerify(context.get(), data_of(signature), signature.size(), data_of(message),
                            message.size()) == 1;
}

PrivateKey PrivateKey::generate() {
    auto key = openssl::own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
    require_success(key ? 1 : 0, "generate a key");
    return PrivateKey(std::move(key));
}

PrivateKey PrivateKey::load(const fs::path& file, const std::optional<std::string>& password) {
    const std::string pem = read_file(file, max_key_bytes);
    std::string given = password.value_or("");
    auto key = openssl::own(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, give_password,
                                                    password ? &given : nullptr),
                            EVP_PKEY_free);
    if (!key) {
        throw unreadable_private_key(file, pem, password.has_value());
    }
    if (EVP_PKEY_is_a(key.get(), "EC") != 1 && EVP_PKEY_is_a(key.get(), "RSA") != 1) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` holds a key of type {}, and khub signs with ECDSA or RSA",
                                file.string(), EVP_PKEY_get0_type_name(key.get())));
    }
    return PrivateKey(std::move(key));
}

std::string PrivateKey::pem(const std::optional<std::string>& password) const {
    const auto plain = own_new(EVP_PKEY2PKCS8(key_.get()), PKCS8_PRIV_KEY_INFO_free);
    if (!password) {
        return written_pem(
            [&](BIO* output) { return PEM_write_bio_PKCS8_PRIV_KEY_INFO(output, plain.get()); });
    }
    const auto encrypted = own_new(
        PKCS8_encrypt(-1, EVP_aes_256_cbc(), password->data(), static_cast<int>(password->size()),
                      nullptr, 0, password_iterations, plain.get()),
        X509_SIG_free);
    return written_pem([&](BIO* output) { return PEM_write_bio_PKCS8(output, encrypted.get()); });
}

std::string PrivateKey::sign(std::string_view message) const {
    const auto context = own_new(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    require_success(EVP_DigestSignInit_ex(context.get(), nullptr, public_key().usual_hash().name,
                                          nullptr, nullptr, key_.get(), nullptr),
                    "sign with this key");
    auto size = static_cast<std::size_t>(EVP_PKEY_get_size(key_.get()));
    std::string signature(size, '\0');
    require_success(EVP_DigestSign(context.get(), buffer_of(signature), &size, data_of(message),
                                   message.size()),
                    "sign with this key");
    signature.resize(size);
    return signature;
}

std::optional<std::string> pem_content(std::string_view pem) {
    char* label = nullptr;
    char* header = nullptr;
    unsigned char* data = nullptr;
    long size = 0;
    if (PEM_read_bio(reader_of(pem).get(), &label, &header, &data, &size) != 1) {
        return std::nullopt;
    }
    std::string der(reinterpret_cast<const char*>(data), static_cast<std::size_t>(size));
    OPENSSL_free(label);
    OPENSSL_free(header);
    OPENSSL_free(data);
    return der;
}

}  // namespace khub
