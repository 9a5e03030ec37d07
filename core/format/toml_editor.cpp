#include "format/toml_editor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/toml.hpp"

namespace khub {
namespace {

using Keys = std::span<const std::string>;

bool is_prefix(Keys prefix, Keys path) {
    return prefix.size() <= path.size() && std::equal(prefix.begin(), prefix.end(), path.begin());
}

std::string dotted(Keys keys) {
    Strings parts;
    for (const std::string& key : keys) {
        parts.push_back(toml_key(key));
    }
    return join(parts, ".");
}

Strings extended(Strings path, const std::string& key) {
    path.push_back(key);
    return path;
}

std::size_t end_of_line(std::string_view text, std::size_t offset) {
    const std::size_t newline = text.find('\n', offset);
    return newline == std::string_view::npos ? text.size() : newline + 1;
}

std::size_t offset_of(std::string_view text, const std::vector<std::size_t>& lines, Position at) {
    std::size_t offset = lines.at(at.line - 1);
    for (std::uint32_t column = 1; column < at.column && offset < text.size(); ++column) {
        do {
            ++offset;
        } while (offset < text.size() && (static_cast<unsigned char>(text[offset]) & 0xC0) == 0x80);
    }
    return offset;
}

/// The keys of `[a.b]` or `[[a.b]]`.
Strings header_path(std::string_view line, std::string_view origin) {
    const Value document = parse_toml(line, origin);
    Strings path;
    for (const Value* table = &document; table->is_object() && !table->members().empty();) {
        table = &table->members().front();
        path.push_back(table->key());
    }
    return path;
}

/// A copy of `table` with `value` at `path`, or without that entry if `value` is null.
Value with_entry(Value table, Keys path, const Value& value) {
    if (path.size() > 1) {
        const Value* child = table.find(path.front());
        table.set(path.front(),
                  with_entry(child != nullptr ? *child : Value::object(), path.subspan(1), value));
    } else if (value.is_null()) {
        table.erase(path.front());
    } else {
        table.set(path.front(), value);
    }
    return table;
}

}  // namespace

TomlEditor::TomlEditor(std::string_view text, std::string origin) : origin_(std::move(origin)) {
    if (constexpr std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark)) {
        byte_order_mark_ = mark;
        text.remove_prefix(mark.size());
    }
    text_ = text;
    newline_ = contains(text, "\r\n") ? "\r\n" : "\n";
    index();
}

const Value* TomlEditor::find(const Strings& path) const {
    const Value* value = &document_;
    for (const std::string& key : path) {
        value = value != nullptr && value->is_object() ? value->find(key) : nullptr;
    }
    return value;
}

void TomlEditor::set(const Strings& path, const Value& value) {
    const Value* old = find(path);
    if (old != nullptr && *old == value) {
        return;
    }
    if (const Statement* statement = statement_holding(path)) {
        rewrite(*statement, path, value);
    } else if (old != nullptr && old->is_object() && value.is_object()) {
        // A table spread over several lines keeps them, and their comments.
        const Value before = *old;
        for (const Value& member : value.members()) {
            set(extended(path, member.key()), member);
        }
        for (const Value& member : before.members()) {
            if (value.find(member.key()) == nullptr) {
                erase(extended(path, member.key()));
            }
        }
    } else {
        erase(path);
        insert(path, value);
    }
}

void TomlEditor::erase(const Strings& path) {
    if (find(path) == nullptr) {
        return;
    }
    const Statement* holder = statement_holding(path);
    if (holder != nullptr && holder->path.size() < path.size()) {
        rewrite(*holder, path, nullptr);
        return;
    }
    for (std::size_t next = statements_.size(); next-- > 0;) {
        const Statement& statement = statements_[next];
        if (is_prefix(path, statement.path)) {
            text_.erase(statement.begin, statement.end - statement.begin);
        }
    }
    index();
}

void TomlEditor::index() {
    document_ = parse_toml(text_, origin_);
    std::vector<std::size_t> lines;
    for (std::size_t offset = 0; offset < text_.size(); offset = end_of_line(text_, offset)) {
        lines.push_back(offset);
    }
    lines.push_back(text_.size());

    std::vector<Statement> entries;
    Strings path;
    collect(document_, path, lines, entries);
    std::sort(entries.begin(), entries.end(), [](const Statement& left, const Statement& right) {
        return left.begin < right.begin;
    });

    // Between the entries there are only comments and headers.
    statements_.clear();
    std::size_t header_keys = 0;
    auto entry = entries.begin();
    for (std::size_t offset = 0; offset < text_.size();) {
        if (entry != entries.end() && entry->begin == offset) {
            entry->header_keys = header_keys;
            offset = entry->end;
            statements_.push_back(std::move(*entry++));
            continue;
        }
        const std::size_t end = end_of_line(text_, offset);
        const std::string_view line = trim(std::string_view(text_).substr(offset, end - offset));
        if (line.starts_with('[')) {
            Strings keys = header_path(line, origin_);
            header_keys = keys.size();
            statements_.push_back({true, std::move(keys), header_keys, offset, end, 0, 0});
        }
        offset = end;
    }
}

void TomlEditor::collect(const Value& table, Strings& path, const std::vector<std::size_t>& lines,
                         std::vector<Statement>& found) const {
    const auto is_spread = [&](const Value& value) {
        return value.is_object() && text_[offset_of(text_, lines, value.source()->begin)] != '{';
    };
    for (const Value& member : table.members()) {
        path.push_back(member.key());
        if (is_spread(member)) {
            collect(member, path, lines, found);
        } else if (member.is_array() && !member.items().empty() && is_spread(member.items()[0])) {
            for (const Value& item : member.items()) {
                collect(item, path, lines, found);
            }
        } else {
            const Source& source = *member.source();
            const std::size_t value_end = offset_of(text_, lines, source.end);
            found.push_back({false, path, 0, lines.at(source.begin.line - 1),
                             end_of_line(text_, value_end), offset_of(text_, lines, source.begin),
                             value_end});
        }
        path.pop_back();
    }
}

void TomlEditor::splice(std::size_t begin, std::size_t end, std::string_view replacement) {
    text_.replace(begin, end - begin, replacement);
    index();
}

const TomlEditor::Statement* TomlEditor::statement_holding(const Strings& path) const {
    for (const Statement& statement : statements_) {
        if (!statement.is_header && is_prefix(statement.path, path)) {
            return &statement;
        }
    }
    return nullptr;
}

void TomlEditor::rewrite(const Statement& statement, const Strings& path, const Value& value) {
    const Keys inner = Keys(path).subspan(statement.path.size());
    const Value whole = inner.empty() ? value : with_entry(*find(statement.path), inner, value);
    splice(statement.value_begin, statement.value_end, to_inline_toml(whole));
}

void TomlEditor::insert(const Strings& path, const Value& value) {
    const Keys table = Keys(path).first(path.size() - 1);
    const auto line_under = [&](std::size_t header_keys) {
        return fmt::format("{} = {}{}", dotted(Keys(path).subspan(header_keys)),
                           to_inline_toml(value), newline_);
    };
    const auto last = std::find_if(statements_.rbegin(), statements_.rend(), [&](const auto& one) {
        return is_prefix(table, one.path) && one.header_keys <= table.size();
    });
    if (last != statements_.rend()) {
        const std::size_t indent = text_.find_first_not_of(" \t", last->begin) - last->begin;
        insert_lines(last->end, text_.substr(last->begin, indent) + line_under(last->header_keys));
    } else if (table.empty()) {
        insert_lines(0, line_under(0));
    } else {
        const bool after_blank = text_.empty() || text_.ends_with(newline_ + newline_);
        insert_lines(text_.size(), fmt::format("{}[{}]{}{}", after_blank ? "" : newline_,
                                               dotted(table), newline_, line_under(table.size())));
    }
}

void TomlEditor::insert_lines(std::size_t offset, const std::string& lines) {
    const bool line_is_open = offset > 0 && text_[offset - 1] != '\n';
    splice(offset, offset, line_is_open ? newline_ + lines : lines);
}

}  // namespace khub
