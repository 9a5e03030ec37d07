#include "base/khub_version.hpp"

namespace khub {

std::string_view khub_version() {
    return KHUB_VERSION;
}

}  // namespace khub
