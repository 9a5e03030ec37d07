#pragma once

#include <string>
#include <string_view>

#include "author/build/kernel_source.hpp"

namespace khub {

/// Fills in a `CARD.md` that is a kernel-builder template, with the values that kernel-builder
/// uses. Any other card is returned unchanged. Throws `Errc::invalid_input`.
std::string render_card(const std::string& card, std::string_view origin,
                        const KernelSource& source, const RepoId& repo);

}  // namespace khub
