#pragma once

#include <span>
#include <string_view>

#include "format/manifest.hpp"

// What each edition of `build.toml` allows; the reader and the writer both follow it.

namespace khub::manifest_schema {

struct Key {
    std::string_view name;
    int first_edition = 1;
    int last_edition = newest_manifest_edition;
};

using Keys = std::span<const Key>;

/// A backend's names for the backend-specific keys of `[kernel.NAME]`. A name is empty if the
/// backend has no such key.
struct KernelSpelling {
    std::string_view backend;
    std::string_view archs;
    std::string_view device_flags;
    std::string_view toolkit_minver;
};

/// A value of edition 6's `language`, other than `cpp-BACKEND`.
struct RustLanguage {
    std::string_view name;
    std::string_view backend;
    /// The key that this language allows besides `language`, `src` and `cargo-manifest`, if any.
    std::string_view own_key;
};

Keys top_keys();
Keys general_keys();
/// Empty for a backend that has no `[general.BACKEND]`.
Keys backend_keys(std::string_view backend);
Keys framework_keys(FrameworkTable::Kind kind);
const Key* find_key(Keys keys, std::string_view name);

Strings backend_names();
std::span<const KernelSpelling> kernel_spellings();
const KernelSpelling* find_kernel_spelling(std::string_view backend);
std::span<const RustLanguage> rust_languages();
Strings known_dependencies();

bool is_git_url(std::string_view text);

}  // namespace khub::manifest_schema
