#pragma once

#include <string>
#include <string_view>

#include "base/text.hpp"

namespace khub {

/// The files that glibc's `ld.so.cache` lists for a soname, for all machines, with the copies that
/// are tuned for one kind of CPU last. Throws `Errc::invalid_input` for a malformed cache.
Strings find_in_library_cache(std::string_view cache, std::string_view soname);

}  // namespace khub
