#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace khub {

/// An opening tag. Names are in lower case, and values have their character references replaced.
struct HtmlTag {
    std::string name;
    std::map<std::string, std::string, std::less<>> attributes;
};

/// Visits the opening tags outside comments, scripts and styles. Like a browser, it accepts
/// malformed HTML.
void for_each_html_tag(std::string_view html, const std::function<void(const HtmlTag&)>& visit);

}  // namespace khub
