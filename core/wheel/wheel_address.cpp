#include "wheel/wheel_address.hpp"

#include "base/encoding.hpp"

namespace khub {
namespace {

std::optional<std::string> decode_link_path(std::string_view reference) {
    const auto path = percent_decode(reference.substr(0, reference.find_first_of("?#")));
    return path && path->find('\0') == std::string::npos ? path : std::nullopt;
}

}  // namespace

std::optional<WheelAddress> WheelAddress::try_parse(std::string_view text) {
    for (const std::string_view start : {"file://localhost/", "file:///"}) {
        if (text.starts_with(start)) {
            const auto path = decode_link_path(text.substr(start.size() - 1));
            return path ? std::optional(WheelAddress(fs::path(*path))) : std::nullopt;
        }
    }
    const auto url = Url::try_parse(text);
    return url ? std::optional(WheelAddress(*url)) : std::nullopt;
}

std::optional<WheelAddress> WheelAddress::resolve(std::string_view reference) const {
    if (url_) {
        const auto url = url_->resolve(reference);
        return url ? std::optional(WheelAddress(*url)) : std::nullopt;
    }
    if (contains(reference, "://")) {
        return try_parse(reference);
    }
    const auto path = decode_link_path(reference);
    return path ? std::optional(WheelAddress(path_.parent_path() / *path)) : std::nullopt;
}

std::string WheelAddress::file_name() const {
    return url_ ? percent_decode(url_->path().substr(url_->path().rfind('/') + 1)).value_or("")
                : path_.filename().native();
}

std::string WheelAddress::to_string() const {
    if (!url_) {
        return "file://" + percent_encode(path_.native(), "/");
    }
    const std::string origin = url_->origin();
    return origin + percent_encode(url_->to_string().substr(origin.size()), "%/?:@&=+,");
}

std::string WheelAddress::shown() const {
    return url_ ? url_->without_query() : path_.native();
}

}  // namespace khub
