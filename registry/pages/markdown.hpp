#pragma once

#include <string>
#include <string_view>

namespace khub::registry {

inline constexpr std::size_t max_rendered_bytes = std::size_t{2} << 20;

/// Turns a publisher's Markdown into HTML that is safe in a page. HTML in it stays text, images
/// become links, and a link leads only to `http`, `https`, `mailto`, or a file below `files_url`.
std::string render_markdown(std::string_view markdown, std::string_view files_url);

}  // namespace khub::registry
