#include "binary/demangle.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>

namespace khub {
namespace {

// A back-reference repeats earlier text and a pack expansion multiplies it, so a few hundred
// crafted bytes would print gigabytes. The demangler has no limit of its own on that.
constexpr std::size_t max_mangled_bytes = 1024;
constexpr int max_expansion_weight = 28;
constexpr int pack_weight = 12;

int expansion_weight(std::string_view symbol) {
    int weight = 0;
    for (std::size_t at = 0; at < symbol.size(); ++at) {
        const std::string_view rest = symbol.substr(at);
        if (rest.starts_with("Dp") || rest.starts_with("spT") || rest.starts_with("spf")) {
            weight += pack_weight;
        } else if (rest[0] == 'S' || rest[0] == 'T') {
            const std::size_t end = rest.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
            weight += end != std::string_view::npos && rest[end] == '_' ? 1 : 0;
        }
    }
    return weight;
}

}  // namespace

std::string demangle(std::string_view symbol) {
    std::string name(symbol);
    if (!symbol.starts_with("_Z") || symbol.size() > max_mangled_bytes ||
        expansion_weight(symbol) > max_expansion_weight) {
        return name;
    }
    const std::unique_ptr<char, decltype(&std::free)> text(
        abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
    return text ? text.get() : name;
}

std::string outer_scope(std::string_view symbol, int depth) {
    if (!symbol.starts_with("_Z")) {
        return {};
    }
    // Before the first name come only letters that say what kind of entity this is, and a thunk's
    // offsets.
    std::string_view rest = symbol.substr(2);
    const std::size_t nested = rest.find('N');
    if (nested == std::string_view::npos ||
        !(rest.starts_with("Th") || rest.starts_with("Tv") ||
          rest.substr(0, nested).find_first_not_of("TVISHWGZ") == std::string_view::npos)) {
        return {};
    }
    rest.remove_prefix(std::min(rest.find_first_not_of("rVKRO", nested + 1), rest.size()));

    std::string scope;
    for (int level = 0; level < depth; ++level) {
        std::size_t length = 0;
        const auto number = std::from_chars(rest.data(), rest.data() + rest.size(), length);
        rest.remove_prefix(static_cast<std::size_t>(number.ptr - rest.data()));
        if (length == 0 || length > rest.size()) {
            break;
        }
        scope += scope.empty() ? "" : "::";
        scope += rest.substr(0, length);
        rest.remove_prefix(length);
    }
    return scope;
}

}  // namespace khub
