#include "http/message.hpp"

#include <algorithm>
#include <limits>

#include "base/encoding.hpp"
#include "base/json.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t max_message_header_bytes = 500;
constexpr std::size_t max_form_fields = 4096;

std::string decode(std::string_view text) {
    auto decoded = percent_decode(text);
    if (!decoded || printable(*decoded) != *decoded) {
        throw Refusal(400, "the request has a bad `%` escape, a control character or bad UTF-8");
    }
    return std::move(*decoded);
}

constexpr auto beyond_any_file = std::numeric_limits<std::int64_t>::max();

bool has_only_digits(std::string_view text) {
    return text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::uint64_t position_of(std::string_view digits) {
    return static_cast<std::uint64_t>(parse_integer(digits).value_or(beyond_any_file));
}

}  // namespace

Form::Form(std::string_view encoded) {
    if (encoded.empty()) {
        return;
    }
    if (static_cast<std::size_t>(std::count(encoded.begin(), encoded.end(), '&')) >=
        max_form_fields) {
        throw Refusal(400, fmt::format("a form may have up to {} fields", max_form_fields));
    }
    for (auto& field : split(encoded, '&')) {
        std::replace(field.begin(), field.end(), '+', ' ');
        const auto equals = field.find('=');
        fields_.emplace_back(decode(field.substr(0, equals)),
                             equals == std::string::npos ? "" : decode(field.substr(equals + 1)));
    }
}

std::string Form::get(std::string_view name) const {
    const auto values = all(name);
    return values.empty() ? "" : values.front();
}

Strings Form::all(std::string_view name) const {
    Strings values;
    for (const auto& [key, value] : fields_) {
        if (key == name) {
            values.push_back(value);
        }
    }
    return values;
}

bool Form::flag(std::string_view name) const {
    const auto value = to_lower(get(name));
    return value == "1" || value == "true";
}

std::size_t Form::number(std::string_view name, std::size_t fallback, std::size_t most) const {
    const auto text = get(name);
    if (text.empty()) {
        return fallback;
    }
    const auto value = parse_integer(text);
    if (!value || *value < 0) {
        throw Refusal(400, fmt::format("`{}` must be a whole number", name));
    }
    return std::min(static_cast<std::size_t>(*value), most);
}

std::string Form::with(std::string_view name, std::string_view value) const {
    std::string encoded;
    for (const auto& [key, kept] : fields_) {
        if (key != name) {
            encoded += percent_encode(key) + '=' + percent_encode(kept) + '&';
        }
    }
    return encoded + percent_encode(name) + '=' + percent_encode(value);
}

Strings decode_path(std::string_view path) {
    if (!path.starts_with('/')) {
        throw Refusal(400, "the request's path must start with `/`");
    }
    auto parts = split(path.substr(1), '/');
    for (auto& part : parts) {
        part = decode(part);
    }
    return parts;
}

std::string_view Request::header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
        if (key == name) {
            return value;
        }
    }
    return {};
}

bool Request::accepts_coding(std::string_view name) const {
    for (const std::string& item : split(to_lower(header("accept-encoding")), ',')) {
        const auto parameters = item.find(';');
        if (trim(std::string_view(item).substr(0, parameters)) == name) {
            return parameters == std::string::npos ||
                   item.find_first_of("123456789", parameters) != std::string::npos;
        }
    }
    return false;
}

std::optional<std::uint64_t> Request::content_length() const {
    const auto length = parse_integer(header("content-length"));
    return length && *length >= 0 ? std::optional<std::uint64_t>(*length) : std::nullopt;
}

Response Response::of_text(std::string body, std::string content_type) {
    Response response;
    response.headers.emplace_back("Content-Type", std::move(content_type));
    response.size = body.size();
    response.text = std::make_shared<const std::string>(std::move(body));
    return response;
}

Response Response::of_json(const Value& body, int status) {
    auto response = of_text(to_json(body), "application/json");
    response.status = status;
    return response;
}

Response Response::of_refusal(const Refusal& refusal) {
    auto response = of_json(Value::object({{"error", refusal.message()}}), refusal.status());
    auto message = refusal.message().substr(0, max_message_header_bytes);
    std::replace_if(
        message.begin(), message.end(), [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
    response.headers.emplace_back("X-Error-Message", trim(message));
    response.headers.insert(response.headers.end(), refusal.headers().begin(),
                            refusal.headers().end());
    return response;
}

RangeAnswer read_range(std::string_view header, std::uint64_t size) {
    constexpr std::string_view unit = "bytes=";
    const RangeAnswer whole{200, {0, size}};
    const RangeAnswer nothing{416, {}};
    if (to_lower(header.substr(0, unit.size())) != unit) {
        return whole;
    }
    const auto range = trim(header.substr(unit.size()));
    const auto dash = range.find('-');
    if (dash == std::string_view::npos || range == "-") {
        return whole;
    }
    const auto from = range.substr(0, dash);
    const auto to = range.substr(dash + 1);
    if (!has_only_digits(from) || !has_only_digits(to)) {
        return whole;
    }
    const auto last = position_of(to);
    if (from.empty()) {
        const auto length = std::min(last, size);
        return length == 0 ? nothing : RangeAnswer{206, {size - length, length}};
    }
    const auto first = position_of(from);
    if (last < first) {
        return whole;
    }
    if (first >= size) {
        return nothing;
    }
    return {206, {first, std::min(last, size - 1) - first + 1}};
}

}  // namespace khub::registry
