#pragma once

#include "base/shared_library.hpp"

namespace khub {

/// OpenSSL's library, opened on first use: linking it would double the time of every start.
const SharedLibrary& libcrypto();

template <const char* Name, typename Function>
struct CryptoFunction;

template <const char* Name, typename Result, typename... Parameters>
struct CryptoFunction<Name, Result(Parameters...)> {
    static Result call(Parameters... arguments) {
        static auto* const function = libcrypto().require<Result(Parameters...)>(Name);
        return function(arguments...);
    }
};

}  // namespace khub

/// Inside `khub`, hides one of OpenSSL's functions behind one of the same name and type that opens
/// the library first. Calling one that is not named so fails to link.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define KHUB_FROM_LIBCRYPTO(name)           \
    constexpr char name##_symbol[] = #name; \
    constexpr auto& name = ::khub::CryptoFunction<name##_symbol, decltype(::name)>::call
// NOLINTEND(bugprone-macro-parentheses)
