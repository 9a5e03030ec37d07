#pragma once

#include <string_view>

namespace khub {

/// A file that `khub_embed` (cmake/embed.cmake) compiled in.
struct EmbeddedFile {
    std::string_view name;
    std::string_view content;
};

}  // namespace khub
