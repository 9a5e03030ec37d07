#include "binary/byte_view.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace khub {

ByteView ByteView::slice(std::uint64_t offset, std::uint64_t size, std::string_view what) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset) {
        throw malformed(fmt::format("{} lies out of bounds", what));
    }
    return {{bytes_.data() + offset, size}, origin_};
}

ByteView ByteView::from(std::uint64_t offset, std::string_view what) const {
    return slice(offset, offset > size() ? 0 : size() - offset, what);
}

ByteView ByteView::table(std::uint64_t offset, std::uint64_t count, std::uint64_t record_size,
                         std::string_view what) const {
    return slice(offset, count > size() / record_size ? size() + 1 : count * record_size, what);
}

std::string_view ByteView::c_string(std::uint64_t offset, std::string_view what) const {
    const std::string_view rest = from(offset, what).bytes_.substr(0, max_binary_name_bytes + 1);
    const std::size_t end = rest.find('\0');
    if (end == std::string_view::npos) {
        throw malformed(
            rest.size() > max_binary_name_bytes
                ? fmt::format("{} is longer than {}", what, format_size(max_binary_name_bytes))
                : fmt::format("{} has no end", what));
    }
    return rest.substr(0, end);
}

Error ByteView::malformed(std::string_view problem) const {
    return {Errc::invalid_input,
            fmt::format("`{}` is truncated or malformed: {}", origin_, problem)};
}

std::string_view NameBudget::take(const ByteView& names, std::uint64_t offset,
                                  std::string_view what) {
    const std::string_view name = names.c_string(offset, what);
    spent_ += name.size();
    if (spent_ > limit) {
        throw names.malformed(fmt::format("its names add up to more than {}", format_size(limit)));
    }
    return name;
}

}  // namespace khub
