#include "secret_input.hpp"

#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub {
namespace {

constexpr int max_secret_bytes = 8192;

}  // namespace

std::string read_secret_line(const std::string& prompt) {
    if (isatty(STDIN_FILENO) != 0) {
        const char* line = getpass(printable(prompt).c_str());
        return line != nullptr ? line : "";
    }
    std::array<char, max_secret_bytes + 2> buffer{};
    if (std::fgets(buffer.data(), static_cast<int>(buffer.size()), stdin) == nullptr) {
        return {};
    }
    std::string line = buffer.data();
    if (line.size() > max_secret_bytes && !line.ends_with('\n')) {
        throw Error(Errc::usage, "the line on stdin is too long for a token");
    }
    return line;
}

}  // namespace khub
