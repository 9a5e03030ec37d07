#include "fuzz_target.hpp"

#include <algorithm>
#include <cctype>
#include <set>
#include <stdexcept>

namespace khub {

std::vector<FuzzTarget> all_fuzz_targets() {
    std::vector<FuzzTarget> targets = text_fuzz_targets();
    for (const auto& more : {binary_fuzz_targets(), scan_fuzz_targets(), transfer_fuzz_targets(),
                             wheel_fuzz_targets()}) {
        targets.insert(targets.end(), more.begin(), more.end());
    }
    return targets;
}

Strings files_in(const fs::path& folder, std::string_view pattern) {
    Strings contents;
    for (const std::string& name : list_files(folder)) {
        if (glob_match(pattern, name)) {
            contents.push_back(read_file(folder / name));
        }
    }
    return contents;
}

std::string dictionary_of(const FuzzTarget& target) {
    constexpr std::size_t longest_word = 64;
    const auto is_word_letter = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
    };
    const fs::path pattern = target.sources;
    std::set<std::string> words;
    for (const std::string& source :
         pattern.empty() ? Strings()
                         : files_in(pattern.parent_path(), pattern.filename().native())) {
        for (const std::string& part : split(source, '"')) {
            if (part.size() > 1 && part.size() <= longest_word &&
                std::ranges::all_of(part, is_word_letter)) {
                words.insert('"' + part + '"');
            }
        }
    }
    return join({words.begin(), words.end()}, "\n");
}

void require_property(bool holds, const char* property) {
    if (!holds) {
        throw std::logic_error(std::string("a property does not hold: ") + property);
    }
}

}  // namespace khub
