#include "common/byte_source.hpp"

#include <string>

namespace khub::registry {

void ByteSource::drain(const std::function<void(std::string_view)>& take) {
    std::string buffer(std::size_t{128} << 10, '\0');
    while (const auto count = read(buffer.data(), buffer.size())) {
        take({buffer.data(), count});
    }
}

}  // namespace khub::registry
