#pragma once

#include <string>
#include <string_view>

#include "author/build/kernel_source.hpp"

namespace khub {

/// Fills in a `CARD.md` that is one of kernel-builder's templates, with the values that it gives
/// them. Any other card comes back as it is. Throws `Errc::invalid_input`.
std::string render_card(const std::string& card, std::string_view origin,
                        const KernelSource& source, const RepoId& repo);

}  // namespace khub
