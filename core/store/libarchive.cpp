#include "store/libarchive.hpp"

#include "base/error.hpp"

namespace khub {
namespace {

SharedLibrary open_libarchive() {
    try {
        return SharedLibrary("libarchive.so.13");
    } catch (const Error& error) {
        throw error.with_hint(
            "bundles and zipped builds need libarchive; on Debian, install `libarchive13`");
    }
}

}  // namespace

const Libarchive& libarchive() {
    static const Libarchive functions{open_libarchive()};
    return functions;
}

}  // namespace khub
