#include "hub/pack.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub {
namespace {

constexpr std::size_t max_pack_line_bytes = 16;

Error malformed_pack() {
    return {Errc::integrity, "the pack of files is malformed"};
}

}  // namespace

PackReader::PackReader(std::size_t paths, Take take)
    : paths_(paths),
      take_(std::move(take)),
      zstd_(standard_zstd, max_pack_content_bytes + paths * max_pack_line_bytes,
            [this](std::string_view bytes) { read(bytes); }) {}

void PackReader::read(std::string_view bytes) {
    while (!bytes.empty()) {
        if (index_ == paths_ || (!size_ && pending_.size() == max_pack_line_bytes)) {
            throw malformed_pack();
        }
        const std::string_view piece = bytes.substr(0, size_ ? *size_ - pending_.size() : 1);
        bytes.remove_prefix(piece.size());
        if (!size_ && piece == "\n") {
            end_line();
        } else {
            pending_ += piece;
        }
        if (size_ == pending_.size()) {
            size_.reset();
            take_(index_++, std::exchange(pending_, {}));
        }
    }
}

void PackReader::end_line() {
    const std::string line = std::exchange(pending_, {});
    const auto size = parse_integer(line);
    if (line == pack_line_absent) {
        take_(index_++, std::nullopt);
    } else if (line == pack_line_skipped) {
        ++index_;
    } else if (size && *size >= 0 && std::cmp_less_equal(*size, max_packed_file_bytes)) {
        size_ = static_cast<std::size_t>(*size);
    } else {
        throw malformed_pack();
    }
}

}  // namespace khub
