#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace khub {

/// What a build's Python files say about its libraries, as far as reading them can tell.
class BuildCode {
public:
    explicit BuildCode(fs::path folder);

    /// The files that are named like libraries, relative to the folder and sorted.
    [[nodiscard]] const Strings& libraries() const { return libraries_; }

    /// Whether the library is named after the `id` in `metadata.json`.
    [[nodiscard]] bool has_build_id(const std::string& library) const;
    /// Whether `__init__.py` or `_ops.py` names it in a statement that every import runs.
    [[nodiscard]] bool always_names(const std::string& library) const;
    /// Whether one of the two names it only inside a function, an `if`, a `try` or the like.
    [[nodiscard]] bool names_conditionally(const std::string& library) const;
    /// Whether one of the two has the whole name of its file in a string.
    [[nodiscard]] bool names_file(const std::string& library) const;
    /// Whether any Python file has the stem of this file's name.
    [[nodiscard]] bool names(const std::string& library);
    /// Whether any Python file has this word, outside comments.
    [[nodiscard]] bool has_word(std::string_view word);
    /// The top-level packages that `__init__.py` and `_ops.py` import.
    [[nodiscard]] const std::set<std::string>& imports() const { return imports_; }

private:
    using Words = std::set<std::string, std::less<>>;

    void read_entry(const std::string& path);

    fs::path folder_;
    Strings libraries_;
    Strings python_files_;
    std::string id_;
    Words entry_words_;
    Words nested_entry_words_;
    Words named_files_;
    std::set<std::string> imports_;
    /// Read on first use: a build that links cleanly never needs them.
    std::optional<Words> all_words_;
};

}  // namespace khub
