#pragma once

#include <map>
#include <string>
#include <string_view>

namespace khub {

using TemplateValues = std::map<std::string, std::string>;

/// Replaces each `@KEY@`.
std::string fill_in(std::string text, const TemplateValues& values);

/// The file `templates/NAME.in` of this folder, filled in.
std::string render_template(std::string_view name, const TemplateValues& values = {});

}  // namespace khub
