#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace khub::registry {

struct Slice {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    friend bool operator==(const Slice&, const Slice&) = default;
};

/// Bytes that are read once, in order.
class ByteSource {
public:
    /// The bytes' position in an open file, so that the operating system can send them without a
    /// copy.
    struct Place {
        int descriptor;
        std::uint64_t offset;
    };

    virtual ~ByteSource() = default;

    /// Returns the number of bytes read; 0 at the end. Throws if the source ends early.
    virtual std::size_t read(char* buffer, std::size_t capacity) = 0;
    [[nodiscard]] virtual std::optional<Place> place() const { return std::nullopt; }

    /// Passes all that is left to `take`, a piece at a time.
    void drain(const std::function<void(std::string_view)>& take) {
        std::string buffer(std::size_t{128} << 10, '\0');
        while (const auto count = read(buffer.data(), buffer.size())) {
            take({buffer.data(), count});
        }
    }
};

}  // namespace khub::registry
