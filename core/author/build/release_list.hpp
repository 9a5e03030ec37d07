#pragma once

#include <optional>
#include <string>
#include <vector>

#include "author/build/tool_cache.hpp"
#include "catalog/catalog.hpp"
#include "format/manifest.hpp"
#include "format/variant.hpp"

namespace khub {

/// The pinned compilers are Linux programs for this CPU.
inline constexpr std::string_view toolchain_machine = "x86_64";

/// What one `--target` or `--backend` asks of a release. An absent field matches anything.
struct ReleaseTarget {
    std::string backend;
    std::optional<std::string> machine;
    std::optional<std::string> os;
    std::optional<Version> framework;
    std::optional<Version> toolkit;
    std::optional<std::string> arch;

    [[nodiscard]] bool asks_for(const VariantName& variant) const;
    [[nodiscard]] std::string to_string() const;
};

/// One variant of a release, and the catalog's tools that build it.
struct ReleaseVariant {
    VariantName name;
    /// The devices to compile for; none means all.
    Strings archs;
    /// By role: `gcc`, `libstdcxx`, `framework`, and where needed `python`, `toolkit`, `runtime`.
    std::map<std::string, const PinnedTool*> tools;
};

struct ReleaseList {
    /// Sorted by name.
    std::vector<ReleaseVariant> variants;
    /// A sentence for each reason why a requested variant is not in `variants`.
    Strings left_out;
};

/// The variants that a compiled kernel's manifest allows and that any of `targets` asks for, or all
/// of them if there are no targets. Does no I/O. Throws `Errc::no_matching_build` if a target gets
/// no variant.
ReleaseList list_release(const Manifest& manifest, const ByName<PinnedTool>& tools,
                         const std::vector<ReleaseTarget>& targets);

/// The names in `depends` of the tables that this variant compiles, except the framework.
Strings libraries_of(const Manifest& manifest, const VariantName& variant);

}  // namespace khub
