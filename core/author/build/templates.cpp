#include "author/build/templates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/embedded.hpp"
#include "base/text.hpp"

namespace khub {

std::span<const EmbeddedFile> build_templates();

std::string fill_in(std::string text, const TemplateValues& values) {
    for (const auto& [key, value] : values) {
        text = replace_all(text, fmt::format("@{}@", key), value);
    }
    return text;
}

std::string render_template(std::string_view name, const TemplateValues& values) {
    const std::string path = fmt::format("build/templates/{}.in", name);
    const auto file = std::ranges::find(build_templates(), path, &EmbeddedFile::name);
    return fill_in(std::string(file->content), values);
}

}  // namespace khub
