#pragma once

#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"

namespace khub {

/// One reader of input that others wrote.
struct FuzzTarget {
    std::string_view name;
    /// May refuse its input with an `Error` or a `Refusal`. Any other exception is a finding.
    void (*read)(std::string_view input);
    /// Inputs that `read` accepts. Files are named from the repository's root.
    Strings (*seeds)();
    /// A pattern for the reader's sources, whose keywords become the fuzzer's dictionary.
    std::string_view sources = {};
};

std::vector<FuzzTarget> text_fuzz_targets();
std::vector<FuzzTarget> binary_fuzz_targets();
std::vector<FuzzTarget> scan_fuzz_targets();
std::vector<FuzzTarget> transfer_fuzz_targets();
std::vector<FuzzTarget> wheel_fuzz_targets();
std::vector<FuzzTarget> all_fuzz_targets();

/// What a shell command writes to `$OUT`, given a small library's source in the C file `$SOURCE`.
std::string made_by(const std::string& command);

/// The contents of the files below `folder` that match `pattern`.
Strings files_in(const fs::path& folder, std::string_view pattern);

/// A dictionary in libFuzzer's notation: the one-word string literals of a target's sources.
std::string dictionary_of(const FuzzTarget& target);

/// Throws `std::logic_error`, which is a finding, unless `holds`.
void require_property(bool holds, const char* property);

/// For what was just written, a refusal is a finding too.
template <typename Read>
auto read_back(const Read& read) {
    try {
        return read();
    } catch (const std::exception& error) {
        require_property(false, error.what());
        throw;
    }
}

}  // namespace khub
