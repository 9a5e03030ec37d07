#include "common/log.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "common/units.hpp"

namespace khub::registry {

void log_line(std::string_view text) {
    auto line = format_time(now()) + ' ' + printable(text);
    std::replace(line.begin(), line.end(), '\n', ' ');
    line += '\n';
    // One write keeps the lines of several threads apart. A log that is full or closed must not
    // fail the request.
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace khub::registry
