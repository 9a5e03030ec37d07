#include "base/json.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>

#include "base/encoding.hpp"

namespace khub {
namespace {

using Json = nlohmann::json;

/// Builds a `Value` from the parser's SAX events, without recursion, and enforces the size limits.
class Builder {
public:
    explicit Builder(std::string_view origin)
        : source_(std::make_shared<ValueSource>(ValueSource{.origin = std::string(origin)})) {}

    bool null() { return add(Value()); }
    bool boolean(bool truth) { return add(truth); }
    bool number_integer(std::int64_t number) { return add(number); }
    bool number_unsigned(std::uint64_t number) {
        constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
        return add(number <= largest ? Value(number) : Value(static_cast<double>(number)));
    }
    bool number_float(double number, const std::string& /*text*/) { return add(number); }
    bool string(std::string& text) { return add(text); }
    static bool binary(Json::binary_t& /*bytes*/) { return false; }
    bool start_object(std::size_t /*size*/) { return open(Value::object()); }
    bool start_array(std::size_t /*size*/) { return open(Value::array()); }
    bool key(std::string& name) {
        open_.back().key = name;
        return true;
    }
    bool end_object() {
        refuse_repeated_keys(open_.back().value);
        return end_array();
    }
    bool end_array() {
        Value finished = std::move(open_.back().value);
        open_.pop_back();
        return add(std::move(finished));
    }

    bool parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                     const Json::exception& problem) {
        constexpr std::size_t longest = 240;
        std::string_view text = problem.what();
        text.remove_prefix(text.find("] ") + 2);
        throw error(fmt::format("not valid JSON: {}", text.substr(0, longest)));
    }

    [[nodiscard]] Error error(std::string_view message) const {
        return Error(Errc::invalid_input, std::string(message)).with_context(source_->origin);
    }

    Value take() { return std::move(root_); }

private:
    struct Container {
        Value value;
        std::string key;
    };

    bool open(Value container) {
        if (open_.size() >= max_json_depth) {
            throw error(fmt::format("JSON is nested deeper than {} levels", max_json_depth));
        }
        open_.push_back({std::move(container), {}});
        return true;
    }

    bool add(Value value) {
        if (++count_ > max_json_values) {
            throw error(fmt::format("JSON has more than {} values", max_json_values));
        }
        value.set_source(source_);
        if (open_.empty()) {
            root_ = std::move(value);
        } else if (Container& parent = open_.back(); parent.value.is_array()) {
            parent.value.push_back(std::move(value));
        } else {
            parent.value.append(std::move(parent.key), std::move(value));
        }
        return true;
    }

    // Readers disagree on which of two equal keys counts, so signed text could say two things.
    void refuse_repeated_keys(const Value& object) const {
        std::vector<std::string_view> keys;
        keys.reserve(object.members().size());
        for (const Value& member : object.members()) {
            keys.emplace_back(member.key());
        }
        std::sort(keys.begin(), keys.end());
        if (const auto repeated = std::adjacent_find(keys.begin(), keys.end());
            repeated != keys.end()) {
            throw error(fmt::format("the key `{}` is repeated", *repeated));
        }
    }

    std::shared_ptr<const ValueSource> source_;
    std::vector<Container> open_;
    Value root_;
    std::size_t count_ = 0;
};

constexpr std::size_t max_json_token_bytes = std::size_t{1} << 21;

/// Whether the text has a very long string, or a very long stretch between strings. Both cost much
/// memory: the parser copies a string several times, and its error message quotes all text since
/// the last string, with eight bytes for each line break.
bool has_long_token(std::string_view text) {
    std::size_t start = 0;
    for (std::size_t at = 0; at < text.size() && at - start <= max_json_token_bytes; ++at) {
        start = text[at] == '"' ? at : start;
        at += text[at] == '\\' ? 1 : 0;
    }
    return text.size() - start > max_json_token_bytes;
}

void write_string(std::string_view text, StrayBytes stray, std::string& out) {
    constexpr std::string_view escaped = "\"\\\b\f\n\r\t";
    constexpr std::string_view escapes = "\"\\bfnrt";
    out += '"';
    while (!text.empty()) {
        const auto byte = static_cast<unsigned char>(text[0]);
        std::size_t length = 1;
        if (byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\') {
            out += text[0];
        } else if (const auto index = escaped.find(text[0]); index != std::string_view::npos) {
            out.append(1, '\\').append(1, escapes[index]);
        } else if (byte < ' ') {
            out += fmt::format("\\u{:04x}", byte);
        } else if (const auto character = first_character(text)) {
            length = character->length;
            out += text.substr(0, length);
        } else {
            out += stray == StrayBytes::escape ? fmt::format("\\udc{:02x}", byte) : "\uFFFD";
        }
        text.remove_prefix(length);
    }
    out += '"';
}

/// `indent` is the current line's, or nothing for compact output.
void write(const Value& value, std::optional<std::size_t> indent, StrayBytes stray,
           std::string& out) {
    switch (value.type()) {
        case Value::Type::null:
            out += "null";
            return;
        case Value::Type::boolean:
            out += value.as_bool() ? "true" : "false";
            return;
        case Value::Type::integer:
            out += std::to_string(value.as_integer());
            return;
        case Value::Type::real:
            out += Json(value.as_real()).dump();
            return;
        case Value::Type::string:
            write_string(value.as_string(), stray, out);
            return;
        case Value::Type::array:
        case Value::Type::object:
            break;
    }
    const auto inner = indent ? std::optional(*indent + 2) : std::nullopt;
    const auto start_line = [&out](std::optional<std::size_t> width) {
        if (width) {
            out.append("\n").append(*width, ' ');
        }
    };
    const std::vector<Value>& children = value.is_array() ? value.items() : value.members();
    out += value.is_array() ? '[' : '{';
    for (const Value& child : children) {
        if (&child != children.data()) {
            out += ',';
        }
        start_line(inner);
        if (value.is_object()) {
            write_string(child.key(), stray, out);
            out += indent ? ": " : ":";
        }
        write(child, inner, stray, out);
    }
    if (!children.empty()) {
        start_line(indent);
    }
    out += value.is_array() ? ']' : '}';
}

}  // namespace

Value parse_json(std::string_view text, std::string_view origin) {
    Builder builder(origin);
    if (text.size() > max_json_bytes) {
        throw builder.error(fmt::format("JSON is larger than {}", format_size(max_json_bytes)));
    }
    if (text.size() > max_json_token_bytes && has_long_token(text)) {
        throw builder.error(fmt::format("JSON has a string, or a stretch without one, of over {}",
                                        format_size(max_json_token_bytes)));
    }
    // The parser would take a NUL for the end, and ignore what follows.
    if (text.find('\0') != std::string_view::npos) {
        throw builder.error("not valid JSON: it holds a NUL byte; save it as UTF-8");
    }
    Json::sax_parse(text.begin(), text.end(), &builder);
    return builder.take();
}

std::string to_json(const Value& value, StrayBytes stray) {
    std::string out;
    write(value, std::nullopt, stray, out);
    return out;
}

std::string to_pretty_json(const Value& value, StrayBytes stray) {
    std::string out;
    write(value, 0, stray, out);
    return out;
}

std::string printable_json(const std::string& json) {
    std::string result;
    result.reserve(json.size());
    for (std::size_t at = 0; at < json.size();) {
        const auto first = static_cast<unsigned char>(json[at]);
        if (first < 0x7f) {
            result += json[at++];
            continue;
        }
        const auto [point, length] = first_character(std::string_view(json).substr(at)).value();
        const std::string character = json.substr(at, length);
        result += printable(character) == character
                      ? character
                      : fmt::format("\\u{:04x}", static_cast<unsigned>(point));
        at += length;
    }
    return result;
}

}  // namespace khub
