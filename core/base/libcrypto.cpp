#include "base/libcrypto.hpp"

#include <openssl/opensslv.h>

#include "base/error.hpp"

namespace khub {

const SharedLibrary& libcrypto() {
    const std::string version = std::to_string(OPENSSL_SHLIB_VERSION);
    try {
#ifdef __APPLE__
        static const SharedLibrary library("libcrypto." + version + ".dylib");
#else
        static const SharedLibrary library("libcrypto.so." + version);
#endif
        return library;
    } catch (const Error& error) {
        throw error.with_context("cannot use OpenSSL")
            .with_hint("khub needs it to verify files: `apt install libssl" + version + "`");
    }
}

}  // namespace khub
