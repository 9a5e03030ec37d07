#pragma once

#include <string>
#include <string_view>

namespace khub::registry {

inline constexpr std::size_t max_rendered_bytes = std::size_t{2} << 20;

/// Turns a publisher's Markdown into HTML that is safe in a page. Embedded HTML is shown as text,
/// images become hyperlinks, and a hyperlink leads only to `http`, `https`, `mailto`, or a file
/// below `files_url`.
std::string render_markdown(std::string_view markdown, std::string_view files_url);

}  // namespace khub::registry
