#include "common/hmac.hpp"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/error.hpp"

namespace khub::registry {

std::string hmac_sha256(std::string_view key, std::string_view message) {
    std::string mac(32, '\0');
    if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
             reinterpret_cast<const unsigned char*>(message.data()), message.size(),
             reinterpret_cast<unsigned char*>(mac.data()), nullptr) == nullptr) {
        throw Error(Errc::failure, "OpenSSL cannot compute HMAC-SHA-256");
    }
    return mac;
}

bool same_secret(std::string_view left, std::string_view right) {
    return left.size() == right.size() &&
           CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

}  // namespace khub::registry
