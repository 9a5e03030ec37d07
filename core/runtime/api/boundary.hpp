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
    /// The caller's share, until `khub_target_free`. Stacks have their own.
    std::shared_ptr<khub_target> callers_share;
};

namespace khub {

/// Keeps the exception that is being handled for `khub_last_error`, and gives its status.
khub_status record_failure() noexcept;

/// No exception crosses into C.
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

/// A newer header's struct is taken if all that this library does not know is zero.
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
