#pragma once

#include <khub/khub.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "target/target.hpp"

struct khub_target : std::enable_shared_from_this<khub_target> {
    std::vector<khub::Target> targets;
    bool is_probed = false;
    std::string json;
    /// The caller's reference, dropped by `khub_target_free`. Target stacks hold their own.
    std::shared_ptr<khub_target> callers_share;
};

namespace khub {

/// Saves the current exception's message for `khub_last_error`, and returns its status.
khub_status record_failure() noexcept;

/// Turns any exception into a status, since exceptions must not cross into C.
template <typename Work>
khub_status guarded(const Work& work) noexcept {
    try {
        work();
        return KHUB_OK;
    } catch (...) {
        return record_failure();
    }
}

[[noreturn]] void refuse_null(const char* name);
[[noreturn]] void refuse_options_size(std::size_t size, std::size_t known);

template <typename T>
T* required(T* pointer, const char* name) {
    if (pointer == nullptr) {
        refuse_null(name);
    }
    return pointer;
}

/// Accepts a larger struct from a newer header if all the members unknown to this library are zero.
template <typename Options>
Options read_options(const Options* given) {
    if (given == nullptr) {
        return {};
    }
    const char* bytes = reinterpret_cast<const char*>(given);
    if (given->size < sizeof(Options) ||
        std::any_of(bytes + sizeof(Options), bytes + given->size, [](char b) { return b != 0; })) {
        refuse_options_size(given->size, sizeof(Options));
    }
    return *given;
}

inline std::optional<std::string> optional_text(const char* text) {
    return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

}  // namespace khub
