#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace khub {

/// Changes single entries of a TOML file and leaves every other byte as it is: comments, order,
/// indentation, line endings and a byte order mark.
class TomlEditor {
public:
    /// Throws `Errc::invalid_input`; `origin` names the text.
    TomlEditor(std::string_view text, std::string origin);

    [[nodiscard]] std::string text() const { return byte_order_mark_ + text_; }
    [[nodiscard]] const Value& document() const { return document_; }
    /// The value at a path of keys, or nullptr.
    [[nodiscard]] const Value* find(const Strings& path) const;

    /// Replaces the value in place, or adds it after the last entry of its table. A missing table
    /// is added at the end of the file.
    void set(const Strings& path, const Value& value);
    /// Removes the entry's lines. Its absence is no error.
    void erase(const Strings& path);

private:
    /// A table header, or a key with its value. Offsets count bytes.
    struct Statement {
        bool is_header = false;
        /// From the root of the document.
        Strings path;
        /// How many keys of `path` come from the header above it.
        std::size_t header_keys = 0;
        /// Whole lines, with a trailing comment and the line's end.
        std::size_t begin = 0;
        std::size_t end = 0;
        std::size_t value_begin = 0;
        std::size_t value_end = 0;
    };

    void index();
    void collect(const Value& table, Strings& path, const std::vector<std::size_t>& lines,
                 std::vector<Statement>& found) const;
    void splice(std::size_t begin, std::size_t end, std::string_view replacement);
    /// The statement whose value is, or holds, the entry at `path`.
    [[nodiscard]] const Statement* statement_holding(const Strings& path) const;
    void rewrite(const Statement& statement, const Strings& path, const Value& value);
    void insert(const Strings& path, const Value& value);
    void insert_lines(std::size_t offset, const std::string& lines);

    std::string origin_;
    std::string byte_order_mark_;
    std::string text_;
    std::string newline_;
    Value document_;
    std::vector<Statement> statements_;
};

}  // namespace khub
