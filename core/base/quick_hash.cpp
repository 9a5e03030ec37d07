#include "base/quick_hash.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstring>

namespace khub {
namespace {

// MurmurHash64A.
constexpr std::uint64_t multiplier = 0xc6a4a7935bd1e995;
constexpr std::uint64_t seed = 0xc70f6907;

std::uint64_t fold(std::uint64_t word) {
    return word ^ (word >> 47U);
}

std::uint64_t load(const char* bytes, std::size_t count) {
    static_assert(std::endian::native == std::endian::little);
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, count);
    return word;
}

}  // namespace

std::uint64_t quick_hash(std::string_view bytes) {
    std::uint64_t hash = seed ^ (bytes.size() * multiplier);
    for (; bytes.size() >= sizeof hash; bytes.remove_prefix(sizeof hash)) {
        const std::uint64_t word = load(bytes.data(), sizeof hash);
        hash = (hash ^ (fold(word * multiplier) * multiplier)) * multiplier;
    }
    if (!bytes.empty()) {
        hash = (hash ^ load(bytes.data(), bytes.size())) * multiplier;
    }
    return fold(fold(hash) * multiplier);
}

std::string quick_hash_hex(std::string_view bytes) {
    return fmt::format("{:016x}", quick_hash(bytes));
}

}  // namespace khub
