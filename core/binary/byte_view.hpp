#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "base/error.hpp"

namespace khub {

static_assert(std::endian::native == std::endian::little,
              "records are copied as they lie in the file");

/// The longest name of a symbol, section or library.
inline constexpr std::size_t max_binary_name_bytes = std::size_t{1} << 20;

/// A bounds-checked view of part of an untrusted binary file. An access out of bounds throws
/// `Errc::invalid_input`, naming the file and `what` was being read.
///
/// The view owns neither the bytes nor `origin`.
class ByteView {
public:
    ByteView() = default;
    ByteView(std::string_view bytes, std::string_view origin) : bytes_(bytes), origin_(origin) {}

    [[nodiscard]] std::string_view bytes() const { return bytes_; }
    [[nodiscard]] std::uint64_t size() const { return bytes_.size(); }
    [[nodiscard]] bool empty() const { return bytes_.empty(); }
    [[nodiscard]] std::string_view origin() const { return origin_; }

    [[nodiscard]] ByteView slice(std::uint64_t offset, std::uint64_t size,
                                 std::string_view what) const;
    /// All from `offset` on.
    [[nodiscard]] ByteView from(std::uint64_t offset, std::string_view what) const;
    /// `count` records of `record_size` bytes. Safe even if their product would overflow.
    [[nodiscard]] ByteView table(std::uint64_t offset, std::uint64_t count,
                                 std::uint64_t record_size, std::string_view what) const;
    /// The text up to the next NUL.
    [[nodiscard]] std::string_view c_string(std::uint64_t offset, std::string_view what) const;

    template <typename Record>
        requires std::is_trivially_copyable_v<Record>
    [[nodiscard]] Record read(std::uint64_t offset, std::string_view what) const {
        Record record;
        std::memcpy(&record, slice(offset, sizeof record, what).bytes_.data(), sizeof record);
        return record;
    }

    /// The record at `index`, where this view is an array of them.
    template <typename Record>
    [[nodiscard]] Record at(std::uint32_t index, std::string_view what) const {
        return read<Record>(std::uint64_t{index} * sizeof(Record), what);
    }

    /// "`FILE` is truncated or malformed: PROBLEM".
    [[nodiscard]] Error malformed(std::string_view problem) const;

private:
    std::string_view bytes_;
    std::string_view origin_;
};

/// Limits the total length of the names that are read from one table. Names can overlap, so a small
/// file could otherwise cause work that grows with the square of its size.
class NameBudget {
public:
    static constexpr std::uint64_t limit = std::uint64_t{256} << 20;

    /// `names.c_string(offset, what)`, charged to the budget.
    std::string_view take(const ByteView& names, std::uint64_t offset, std::string_view what);

private:
    std::uint64_t spent_ = 0;
};

}  // namespace khub
