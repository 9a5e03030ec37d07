#include "wheel/html_tags.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace khub {
namespace {

constexpr std::size_t max_html_attributes = 64;
constexpr std::string_view html_spaces = " \t\r\n\f";

/// Decodes the text between `&` and `;`. Only ASCII matters in the attributes that khub reads.
std::optional<char> referenced_character(std::string_view name) {
    for (const auto& [known, letter] : {std::pair("amp", '&'),
                                        {"lt", '<'},
                                        {"gt", '>'},
                                        {"quot", '"'},
                                        {"apos", '\''},
                                        {"plus", '+'}}) {
        if (name == known) {
            return letter;
        }
    }
    const auto number = name.starts_with("#x") || name.starts_with("#X")
                            ? parse_integer(name.substr(2), 16)
                        : name.starts_with('#') ? parse_integer(name.substr(1))
                                                : std::nullopt;
    return number > 0 && number < 0x80 ? std::optional(static_cast<char>(*number)) : std::nullopt;
}

std::string unescape_html(std::string_view text) {
    constexpr std::size_t longest_reference = 10;
    std::string plain;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const std::size_t end =
            text[at] == '&' ? text.substr(at, longest_reference).find(';') : std::string_view::npos;
        const auto letter = end != std::string_view::npos
                                ? referenced_character(text.substr(at + 1, end - 1))
                                : std::nullopt;
        plain += letter.value_or(text[at]);
        at += letter ? end : 0;
    }
    return plain;
}

/// Cuts off and returns what comes before `end`, which may be `npos`.
std::string_view cut_before(std::string_view& text, std::size_t end) {
    const std::string_view front = text.substr(0, end);
    text.remove_prefix(front.size());
    return front;
}

std::string_view cut_attribute_value(std::string_view& html) {
    cut_before(html, html.find_first_not_of(html_spaces));
    if (!html.starts_with('=')) {
        return {};
    }
    cut_before(html, html.find_first_not_of(html_spaces, 1));
    if (!html.starts_with('"') && !html.starts_with('\'')) {
        return cut_before(html, html.find_first_of(" \t\r\n\f>"));
    }
    const std::string_view value = cut_before(html, html.find(html.front(), 1)).substr(1);
    cut_before(html, 1);
    return value;
}

/// `html` starts after the `<`.
HtmlTag cut_tag(std::string_view& html) {
    HtmlTag tag{to_lower(cut_before(html, html.find_first_of(" \t\r\n\f/>")))};
    while (cut_before(html, html.find_first_not_of(" \t\r\n\f/")),
           !html.empty() && html.front() != '>') {
        const std::string_view name = cut_before(html, html.find_first_of(" \t\r\n\f/>=", 1));
        const std::string_view value = cut_attribute_value(html);
        if (tag.attributes.size() < max_html_attributes) {
            tag.attributes.emplace(to_lower(name), unescape_html(value));
        }
    }
    return tag;
}

}  // namespace

void for_each_html_tag(std::string_view html, const std::function<void(const HtmlTag&)>& visit) {
    // The end tag of the open `<script>` or `<style>`; empty outside those.
    std::string awaited;
    while (cut_before(html, html.find('<')), !html.empty()) {
        html.remove_prefix(1);
        if (!awaited.empty()) {
            awaited = to_lower(html.substr(0, awaited.size())) == awaited ? "" : awaited;
        } else if (html.starts_with("!--")) {
            cut_before(html, html.find("-->"));
        } else if (!html.empty() && std::isalpha(static_cast<unsigned char>(html.front())) != 0) {
            const HtmlTag tag = cut_tag(html);
            awaited = tag.name == "script" || tag.name == "style" ? "/" + tag.name : "";
            visit(tag);
        }
    }
}

}  // namespace khub
