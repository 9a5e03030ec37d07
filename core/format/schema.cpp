#include "format/schema.hpp"

#include <algorithm>

namespace khub {
namespace {

std::string string_literal(std::string_view text) {
    const std::string escaped = replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\"");
    return '"' + replace_all(escaped, "\n", "\\n") + '"';
}

std::string constant_text(const Value& value) {
    switch (value.type()) {
        case Value::Type::null:
            return "None";
        case Value::Type::boolean:
            return value.as_bool() ? "True" : "False";
        case Value::Type::integer:
            return std::to_string(value.as_integer());
        case Value::Type::real: {
            const std::string text = fmt::format("{}", value.as_real());
            return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
        }
        case Value::Type::string:
            return string_literal(value.as_string());
        case Value::Type::object:
            return value.at("name").as_string();
        case Value::Type::array:
            break;
    }
    Strings items;
    for (const Value& item : value.items()) {
        items.push_back(constant_text(item));
    }
    return '[' + join(items, ", ") + ']';
}

std::string list_text(const std::vector<SchemaParameter>& parameters, bool has_more) {
    Strings parts;
    for (const SchemaParameter& parameter : parameters) {
        if (parameter.keyword_only) {
            add_unique(parts, "*");
        }
        parts.push_back(parameter.to_string());
    }
    if (has_more) {
        parts.emplace_back("...");
    }
    return '(' + join(parts, ", ") + ')';
}

}  // namespace

bool SchemaType::is_written() const {
    return contains(alias, "!") || std::ranges::any_of(elements, &SchemaType::is_written);
}

std::string SchemaType::to_string() const {
    Strings parts;
    for (const SchemaType& element : elements) {
        parts.push_back(element.to_string());
    }
    if (kind == Kind::optional) {
        return parts.front() + '?';
    }
    if (kind == Kind::list) {
        return fmt::format("{}[{}]{}", parts.front(), size ? std::to_string(*size) : "", alias);
    }
    return kind == Kind::tuple || !parts.empty()
               ? fmt::format("{}({}){}", name, join(parts, ", "), alias)
               : name + alias;
}

std::string SchemaParameter::to_string() const {
    return type.to_string() + (name.empty() ? "" : ' ' + name) +
           (default_value ? '=' + constant_text(*default_value) : "");
}

std::optional<Schema> Schema::try_parse(std::string_view text) {
    try {
        return parse(text);
    } catch (const Error&) {
        return std::nullopt;
    }
}

std::string Schema::to_string() const {
    std::string returned = list_text(results, more_results);
    if (results.size() == 1 && !more_results && returned[1] != '(') {
        returned = results.front().to_string();
    }
    return fmt::format("{}{} -> {}", name, list_text(parameters, more_parameters), returned);
}

std::string normalize_schema(std::string_view text) {
    const auto schema = Schema::try_parse(text);
    return schema ? schema->to_string() : std::string(text);
}

}  // namespace khub
