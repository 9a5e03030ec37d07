#include "base/toml.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <tuple>

// toml++'s assertions fire on some malformed input. Without them it reports a normal parse error.
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_ENABLE_FORMATTERS 0
#pragma push_macro("NDEBUG")
#undef NDEBUG  // With NDEBUG, toml++ turns its assertions into optimiser assumptions.
// toml++'s test for white space reaches TOML_UNREACHABLE for `é` and many other letters. None of
// them is white space, so make the test return false.
#if __has_include(<toml++/impl/preprocessor.h>)
#include <toml++/impl/preprocessor.h>
#else
#include <toml++/impl/preprocessor.hpp>
#endif
#pragma push_macro("TOML_UNREACHABLE")
#undef TOML_UNREACHABLE
#define TOML_UNREACHABLE return false
#if __has_include(<toml++/impl/unicode.h>)
#include <toml++/impl/forward_declarations.h>
#include <toml++/impl/unicode.h>
#else
#include <toml++/impl/forward_declarations.hpp>
#include <toml++/impl/unicode.hpp>
#endif
#pragma pop_macro("TOML_UNREACHABLE")
// This turns on TOML 1.1. It must follow unicode.h, which would otherwise allow Unicode in bare
// keys, a feature that is not part of TOML 1.1.
#undef TOML_LANG_UNRELEASED
#define TOML_LANG_UNRELEASED 1
#include <toml++/toml.h>
#pragma pop_macro("NDEBUG")

#include "base/json.hpp"

namespace khub {
namespace {

/// The offset just past the string that starts at `at`.
std::size_t skip_string(std::string_view text, std::size_t at) {
    const char quote = text[at];
    const std::string triple(3, quote);
    const bool multiline = text.substr(at, 3) == triple;
    for (at += multiline ? 3 : 1; at < text.size(); ++at) {
        if (text[at] == '\\' && quote == '"') {
            ++at;
        } else if (multiline && text.substr(at, 3) == triple) {
            return std::min(text.find_first_not_of(quote, at), text.size());
        } else if (!multiline && (text[at] == quote || text[at] == '\n')) {
            return at + 1;
        }
    }
    return text.size();
}

/// Checks the limits before parsing, because toml++ recurses for each nesting level and each part
/// of a key. Returns the text with leap seconds changed to second 59, because toml++ refuses them.
std::string prepare(std::string_view text, std::string_view origin) {
    std::size_t at = 0;
    const auto refuse = [&](std::string_view problem) {
        const std::string_view before = text.substr(0, at);
        throw Error(
            Errc::invalid_input,
            fmt::format("{}:{}:{}: {}", origin, std::count(before.begin(), before.end(), '\n') + 1,
                        at - before.rfind('\n'), problem));
    };
    if (text.size() > max_toml_bytes) {
        refuse(fmt::format("TOML is larger than {}", format_size(max_toml_bytes)));
    }
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
        refuse("the file is UTF-16, but TOML must be saved as UTF-8");
    }
    std::string prepared(text);
    std::size_t depth = 0;
    std::size_t key_parts = 1;
    std::size_t values = 0;
    while (at < text.size()) {
        const char letter = text[at];
        if (letter == '"' || letter == '\'') {
            at = skip_string(text, at);
            continue;
        }
        if (letter == '#') {
            at = std::min(text.find('\n', at), text.size());
            continue;
        }
        const bool opens = letter == '[' || letter == '{';
        const bool separates = opens || letter == '=' || letter == ',';
        if (opens && ++depth > max_toml_depth) {
            refuse(fmt::format("TOML is nested deeper than {} levels", max_toml_depth));
        } else if ((letter == ']' || letter == '}') && depth > 0) {
            --depth;
        } else if (letter == '.' && ++key_parts > max_toml_key_parts) {
            refuse(fmt::format("a key has more than {} parts", max_toml_key_parts));
        }
        if (separates || letter == '\n') {
            key_parts = 1;
        }
        if ((separates || letter == '.') && ++values > max_toml_values) {
            refuse(fmt::format("TOML has more than {} values", max_toml_values));
        }
        if (letter == ':' && at >= 3 && text[at - 3] == ':' && text.substr(at + 1, 2) == "60") {
            prepared.replace(at + 1, 2, "59");
        }
        ++at;
    }
    return prepared;
}

Position position_of(const toml::source_position& place) {
    return {place.line, place.column};
}

template <typename Moment>
std::string moment_text(const Moment& moment) {
    std::ostringstream out;
    out << moment;
    return out.str();
}

Value convert(const toml::node& node, Position key, const std::string& origin);

Value convert_table(const toml::table& table, const std::string& origin) {
    std::vector<std::pair<const toml::key*, const toml::node*>> members;
    for (const auto& [name, child] : table) {
        members.emplace_back(&name, &child);
    }
    std::sort(members.begin(), members.end(), [](const auto& a, const auto& b) {
        return a.first->source().begin < b.first->source().begin;
    });
    Value object = Value::object();
    for (const auto& [name, child] : members) {
        object.append(std::string(name->str()),
                      convert(*child, position_of(name->source().begin), origin));
    }
    return object;
}

Value convert(const toml::node& node, Position key, const std::string& origin) {
    Value value;
    if (const auto* table = node.as_table()) {
        value = convert_table(*table, origin);
    } else if (const auto* array = node.as_array()) {
        value = Value::array();
        for (const toml::node& item : *array) {
            value.push_back(convert(item, {}, origin));
        }
    } else if (const auto* text = node.as_string()) {
        value = text->get();
    } else if (const auto* integer = node.as_integer()) {
        value = integer->get();
    } else if (const auto* real = node.as_floating_point()) {
        value = real->get();
    } else if (const auto* truth = node.as_boolean()) {
        value = truth->get();
    } else if (const auto* date = node.as_date()) {
        value = moment_text(date->get());
    } else if (const auto* time = node.as_time()) {
        value = moment_text(time->get());
    } else if (const auto* moment = node.as_date_time()) {
        value = moment_text(moment->get());
    }
    value.set_source(std::make_shared<ValueSource>(ValueSource{
        origin, key, position_of(node.source().begin), position_of(node.source().end)}));
    return value;
}

}  // namespace

Value parse_toml(std::string_view text, std::string_view origin) {
    try {
        return convert(toml::parse(prepare(text, origin)), {}, std::string(origin));
    } catch (const toml::parse_error& problem) {
        const auto& place = problem.source().begin;
        throw Error(Errc::invalid_input,
                    fmt::format("{}:{}:{}: not valid TOML: {}", origin, place.line, place.column,
                                problem.description()));
    }
}

std::string toml_key(std::string_view key) {
    constexpr std::string_view bare =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    const bool is_bare = !key.empty() && key.find_first_not_of(bare) == std::string_view::npos;
    return is_bare ? std::string(key) : to_inline_toml(key);
}

std::string to_inline_toml(const Value& value) {
    Strings parts;
    if (value.is_array()) {
        for (const Value& item : value.items()) {
            parts.push_back(to_inline_toml(item));
        }
        return fmt::format("[{}]", join(parts, ", "));
    }
    if (value.is_object()) {
        for (const Value& member : value.members()) {
            if (!member.is_null()) {
                parts.push_back(
                    fmt::format("{} = {}", toml_key(member.key()), to_inline_toml(member)));
            }
        }
        return parts.empty() ? "{}" : fmt::format("{{ {} }}", join(parts, ", "));
    }
    if (value.is_null()) {
        throw value.error("TOML cannot hold a null in a list");
    }
    if (value.is_real() && !std::isfinite(value.as_real())) {
        return fmt::to_string(value.as_real());
    }
    // JSON scalars are valid TOML, except that TOML requires DEL to be escaped.
    return replace_all(to_json(value), "\x7f", "\\u007f");
}

}  // namespace khub
