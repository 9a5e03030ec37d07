#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace khub {

/// The text of a document, with a header for each table.
std::string write_toml(const Value& document);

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
    /// is added at the end of the file. A null value erases the entry.
    void set(const Strings& path, const Value& value);
    /// Removes the entry's lines. Its absence is no error.
    void erase(const Strings& path);
    /// Changes everything that differs from `wanted`, in one pass. New tables get headers, and a
    /// removed entry's trailing comment is kept. Returns false and changes nothing if the edit is
    /// not possible, as when a table written with dotted keys differs.
    bool assign(const Value& wanted);

private:
    /// A table header, or a key with its value. Offsets count bytes.
    struct Statement {
        bool is_header = false;
        /// The keys that lead here from the root of the document.
        Strings path;
        /// How many keys of `path` come from the header above it.
        std::size_t header_keys = 0;
        /// The range covers whole lines, including a trailing comment and the line break. In an
        /// inline table, it covers only the key, the value and any comma.
        std::size_t begin = 0;
        std::size_t end = 0;
        std::size_t value_begin = 0;
        std::size_t value_end = 0;
    };

    struct Splice {
        std::size_t begin = 0;
        std::size_t end = 0;
        std::string text;
    };

    using StatementsByPath = std::map<Strings, const Statement*>;

    void index();
    [[nodiscard]] std::size_t offset_of(Position place) const;
    /// The entries of a table, in the file's order.
    [[nodiscard]] std::vector<Statement> entries_of(const Value& table, const Strings& path) const;
    void apply(std::vector<Splice> splices);

    /// The innermost entry whose value is, or holds, the entry at `path`.
    [[nodiscard]] std::optional<Statement> holder_of(const Strings& path) const;
    void insert_line(const Strings& path, const Value& value);

    /// The key-value pairs of the inline table that is `table`'s value.
    [[nodiscard]] std::vector<Statement> pairs_of(const Statement& table) const;
    void insert_pair(const Statement& table, const std::string& pair);
    /// Removes the first pair at or below `path`.
    void erase_pair(const Statement& table, const Strings& path);

    bool plan(const Strings& path, const Value& old, const Value& wanted,
              const StatementsByPath& statements, std::vector<Splice>& splices) const;

    std::string origin_;
    std::string byte_order_mark_;
    std::string text_;
    std::string newline_;
    Value document_;
    /// Where each line starts.
    std::vector<std::size_t> lines_;
    std::vector<Statement> statements_;
};

}  // namespace khub
