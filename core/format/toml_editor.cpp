#include "format/toml_editor.hpp"

#include <algorithm>
#include <iterator>
#include <span>

#include "base/encoding.hpp"
#include "base/toml.hpp"

namespace khub {
namespace {

using KeyPath = std::span<const std::string>;

bool is_prefix(KeyPath prefix, KeyPath path) {
    return prefix.size() <= path.size() && std::equal(prefix.begin(), prefix.end(), path.begin());
}

std::string dotted(KeyPath keys) {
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

/// The first offset from `offset` on that is neither white space nor in a comment.
std::size_t skip_blanks(std::string_view text, std::size_t offset) {
    while (text[offset = text.find_first_not_of(" \t\r\n", offset)] == '#') {
        offset = end_of_line(text, offset);
    }
    return offset;
}

/// Whether only white space or a comment follows on the line.
bool ends_line(std::string_view text, std::size_t offset) {
    const std::string_view rest = trim(text.substr(offset, end_of_line(text, offset) - offset));
    return rest.empty() || rest.starts_with('#');
}

std::size_t start_of_line(std::string_view text, std::size_t offset) {
    return text.substr(0, offset).rfind('\n') + 1;
}

/// The white space that the line of `offset` starts with.
std::string indent_at(std::string_view text, std::size_t offset) {
    const std::string_view line = text.substr(start_of_line(text, offset));
    return std::string(line.substr(0, line.find_first_not_of(" \t")));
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

/// Formats `key = value`. A long list gets a line for each item.
std::string assignment(const Value& member) {
    constexpr std::size_t line_width = 100;
    const std::string start = toml_key(member.key()) + " = ";
    std::string text = start + to_inline_toml(member);
    if (text.size() > line_width && member.is_array()) {
        text = start + "[\n";
        for (const Value& item : member.items()) {
            text += "    " + to_inline_toml(item) + ",\n";
        }
        text += "]";
    }
    return text + "\n";
}

/// Formats a table and its subtables, with an empty line before each header.
std::string table_text(const Value& table, const Strings& path) {
    std::string own;
    std::string nested;
    for (const Value& member : table.members()) {
        if (member.is_object()) {
            nested += table_text(member, extended(path, member.key()));
        } else {
            own += assignment(member);
        }
    }
    const bool needs_header = !path.empty() && (!own.empty() || nested.empty());
    return (needs_header ? "\n[" + dotted(path) + "]\n" : "") + own + nested;
}

}  // namespace

std::string write_toml(const Value& document) {
    const std::string text = table_text(document, {});
    return text.substr(text.starts_with('\n') ? 1 : 0);
}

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
    const auto holder = holder_of(path);
    const bool is_whole_value = holder && holder->path == path;
    const bool is_on_one_line =
        is_whole_value && end_of_line(text_, holder->value_begin) >= holder->value_end;
    if (old != nullptr && old->is_object() && value.is_object() && !is_on_one_line) {
        // Edit a multi-line table member by member, to keep its layout and comments.
        const Value before = *old;
        for (const Value& member : value.members()) {
            set(extended(path, member.key()), member);
        }
        for (const Value& member : before.members()) {
            if (value.find(member.key()) == nullptr) {
                erase(extended(path, member.key()));
            }
        }
    } else if (value.is_null()) {
        erase(path);
    } else if (is_whole_value) {
        apply({{holder->value_begin, holder->value_end, to_inline_toml(value)}});
    } else if (holder) {
        erase(path);
        const KeyPath inner = KeyPath(path).subspan(holder->path.size());
        insert_pair(*holder_of(path), dotted(inner) + " = " + to_inline_toml(value));
    } else {
        erase(path);
        insert_line(path, value);
    }
}

void TomlEditor::erase(const Strings& path) {
    while (find(path) != nullptr) {
        if (const auto table = holder_of({path.begin(), path.end() - 1})) {
            erase_pair(*table, path);
            continue;
        }
        std::vector<Splice> splices;
        for (const Statement& statement : statements_) {
            if (is_prefix(path, statement.path)) {
                splices.push_back({statement.begin, statement.end, ""});
            }
        }
        return apply(std::move(splices));
    }
}

bool TomlEditor::assign(const Value& wanted) {
    TomlEditor edited = *this;
    if (!text_.ends_with('\n')) {
        edited.apply({{text_.size(), text_.size(), "\n"}});
    }
    StatementsByPath statements;
    for (const Statement& statement : edited.statements_) {
        statements.emplace(statement.path, &statement);
    }
    std::vector<Splice> splices;
    if (!edited.plan({}, edited.document_, wanted, statements, splices)) {
        return false;
    }
    // `plan` handles only the usual ways to write a table, so check by parsing the edited text.
    try {
        edited.apply(std::move(splices));
    } catch (const Error&) {
        return false;
    }
    if (edited.document_ != wanted) {
        return false;
    }
    *this = std::move(edited);
    return true;
}

bool TomlEditor::plan(const Strings& path, const Value& old, const Value& wanted,
                      const StatementsByPath& statements, std::vector<Splice>& splices) const {
    const auto entry_at = [&](const std::string& key) {
        const auto found = statements.find(extended(path, key));
        return found != statements.end() && !found->second->is_header ? found->second : nullptr;
    };
    std::optional<std::size_t> end_of_entries;
    for (const Value& member : old.members()) {
        if (const Statement* entry = entry_at(member.key())) {
            if (entry->header_keys != path.size()) {
                return false;
            }
            end_of_entries = entry->end;
        }
    }
    const auto header = statements.find(path);
    std::size_t previous = header != statements.end() ? header->second->end : 0;
    std::string new_tables;
    for (const Value& member : wanted.members()) {
        const Value* before = old.find(member.key());
        if (const Statement* entry = entry_at(member.key())) {
            previous = entry->end;
            if (*before != member) {
                splices.push_back({entry->value_begin, entry->value_end, to_inline_toml(member)});
            }
        } else if (before == nullptr && member.is_object()) {
            new_tables += table_text(member, extended(path, member.key()));
        } else if (before == nullptr) {
            splices.push_back({previous, previous, assignment(member)});
        } else if (*before != member &&
                   !(before->is_object() && member.is_object() &&
                     plan(extended(path, member.key()), *before, member, statements, splices))) {
            return false;
        }
    }
    const std::size_t end = end_of_entries.value_or(text_.size());
    splices.push_back({end, end, new_tables});

    for (const Value& member : old.members()) {
        if (wanted.find(member.key()) != nullptr) {
            continue;
        }
        const Strings gone = extended(path, member.key());
        for (auto next = statements.lower_bound(gone);
             next != statements.end() && is_prefix(gone, next->first); ++next) {
            const Statement& statement = *next->second;
            const std::size_t comment = text_.find_first_of("#\n", statement.value_end);
            splices.push_back(
                {statement.begin, text_[comment] == '#' ? comment : statement.end, ""});
        }
    }
    return true;
}

void TomlEditor::index() {
    document_ = parse_toml(text_, origin_);
    lines_.clear();
    for (std::size_t offset = 0; offset < text_.size(); offset = end_of_line(text_, offset)) {
        lines_.push_back(offset);
    }
    lines_.push_back(text_.size());

    // Between the entries there are only comments and headers.
    std::vector<Statement> entries = entries_of(document_, {});
    statements_.clear();
    std::size_t header_keys = 0;
    auto entry = entries.begin();
    for (std::size_t offset = 0; offset < text_.size();) {
        const std::size_t end = end_of_line(text_, offset);
        if (entry != entries.end() && entry->value_begin < end) {
            entry->header_keys = header_keys;
            entry->begin = offset;
            offset = entry->end = end_of_line(text_, entry->value_end);
            statements_.push_back(std::move(*entry++));
            continue;
        }
        const std::string_view line = trim(std::string_view(text_).substr(offset, end - offset));
        if (line.starts_with('[')) {
            Strings keys = header_path(line, origin_);
            header_keys = keys.size();
            statements_.push_back(
                {true, std::move(keys), header_keys, offset, end, offset, offset});
        }
        offset = end;
    }
}

std::size_t TomlEditor::offset_of(Position place) const {
    std::size_t offset = lines_.at(place.line - 1);
    for (std::uint32_t column = 1; column < place.column && offset < text_.size(); ++column) {
        offset += first_character(std::string_view(text_).substr(offset)).value().length;
    }
    return offset;
}

std::vector<TomlEditor::Statement> TomlEditor::entries_of(const Value& table,
                                                          const Strings& path) const {
    const auto is_spread = [&](const Value& value) {
        return value.is_object() && text_[offset_of(value.source()->begin)] != '{';
    };
    std::vector<Statement> found;
    const auto add_entries = [&](const Value& inner, const Strings& inner_path) {
        std::ranges::move(entries_of(inner, inner_path), std::back_inserter(found));
    };
    for (const Value& member : table.members()) {
        const Strings inner_path = extended(path, member.key());
        if (is_spread(member)) {
            add_entries(member, inner_path);
        } else if (member.is_array() && !member.items().empty() && is_spread(member.items()[0])) {
            for (const Value& item : member.items()) {
                add_entries(item, inner_path);
            }
        } else {
            found.push_back({.path = inner_path,
                             .value_begin = offset_of(member.source()->begin),
                             .value_end = offset_of(member.source()->end)});
        }
    }
    std::ranges::sort(found, {}, &Statement::value_begin);
    return found;
}

void TomlEditor::apply(std::vector<Splice> splices) {
    std::ranges::stable_sort(splices, {},
                             [](const Splice& one) { return std::pair(one.begin, one.end); });
    std::string text;
    std::size_t copied = 0;
    for (const Splice& splice : splices) {
        text += text_.substr(copied, splice.begin - copied);
        text += replace_all(splice.text, "\n", newline_);
        copied = splice.end;
    }
    text_ = text + text_.substr(copied);
    index();
}

std::optional<TomlEditor::Statement> TomlEditor::holder_of(const Strings& path) const {
    std::optional<Statement> holder;
    for (std::vector<Statement> entries = statements_;; entries = pairs_of(*holder)) {
        const auto found = std::ranges::find_if(entries, [&](const Statement& entry) {
            return !entry.is_header && is_prefix(entry.path, path);
        });
        if (found == entries.end()) {
            return holder;
        }
        if (holder = *found; holder->path == path) {
            return holder;
        }
    }
}

void TomlEditor::insert_line(const Strings& path, const Value& value) {
    const KeyPath table = KeyPath(path).first(path.size() - 1);
    const auto insert = [&](std::size_t offset, const std::string& start, std::size_t header_keys) {
        const bool line_is_open = offset > 0 && text_[offset - 1] != '\n';
        apply({{offset, offset,
                fmt::format("{}{}{} = {}\n", line_is_open ? "\n" : "", start,
                            dotted(KeyPath(path).subspan(header_keys)), to_inline_toml(value))}});
    };
    const auto last = std::find_if(statements_.rbegin(), statements_.rend(), [&](const auto& one) {
        return is_prefix(table, one.path) && one.header_keys <= table.size();
    });
    if (last != statements_.rend()) {
        insert(last->end, indent_at(text_, last->begin), last->header_keys);
    } else if (table.empty()) {
        insert(0, "", 0);
    } else {
        const bool after_blank = text_.empty() || text_.ends_with(newline_ + newline_);
        insert(text_.size(), fmt::format("{}[{}]\n", after_blank ? "" : "\n", dotted(table)),
               table.size());
    }
}

std::vector<TomlEditor::Statement> TomlEditor::pairs_of(const Statement& table) const {
    const Value* value = find(table.path);
    if (value == nullptr) {
        throw Error(Errc::invalid_input,
                    fmt::format("{}: `{}` is inside a list", origin_, dotted(table.path)));
    }
    std::vector<Statement> pairs = entries_of(*value, table.path);
    std::size_t offset = table.value_begin + 1;
    for (Statement& pair : pairs) {
        pair.begin = skip_blanks(text_, offset);
        const std::size_t next = skip_blanks(text_, pair.value_end);
        offset = pair.end = text_[next] == ',' ? next + 1 : pair.value_end;
    }
    return pairs;
}

void TomlEditor::insert_pair(const Statement& table, const std::string& pair) {
    const std::vector<Statement> pairs = pairs_of(table);
    const std::size_t end = pairs.empty() ? table.value_begin + 1 : pairs.back().end;
    if (end_of_line(text_, table.value_begin) >= table.value_end) {
        Strings parts;
        for (const Statement& old : pairs) {
            parts.push_back(
                fmt::format("{} = {}", dotted(KeyPath(old.path).subspan(table.path.size())),
                            text_.substr(old.value_begin, old.value_end - old.value_begin)));
        }
        parts.push_back(pair);
        apply({{table.value_begin, table.value_end, fmt::format("{{ {} }}", join(parts, ", "))}});
        return;
    }
    // The new pair gets a trailing comma only if the previous last pair had one.
    const bool needs_comma = !pairs.empty() && end == pairs.back().value_end;
    const std::string added = pair + (needs_comma ? "" : ",");
    const std::string indent =
        pairs.empty() ? indent_at(text_, end) + "    " : indent_at(text_, pairs.back().begin);
    const std::size_t next_line =
        pairs.empty() ? start_of_line(text_, table.value_end - 1) : end_of_line(text_, end);
    apply({{end, end, needs_comma ? "," : ""},
           ends_line(text_, end) ? Splice{next_line, next_line, indent + added + "\n"}
                                 : Splice{end, end, " " + added}});
}

void TomlEditor::erase_pair(const Statement& table, const Strings& path) {
    const std::vector<Statement> pairs = pairs_of(table);
    const auto pair =
        std::ranges::find_if(pairs, [&](const auto& one) { return is_prefix(path, one.path); });
    std::vector<Splice> splices;
    // TOML 1.0 allows no comma after the last pair.
    const bool has_comma = pair->end != pair->value_end;
    if (!has_comma && pair != pairs.begin()) {
        splices.push_back({pair[-1].end - 1, pair[-1].end, ""});
    }
    const std::size_t line = start_of_line(text_, pair->begin);
    if (line + indent_at(text_, line).size() == pair->begin && ends_line(text_, pair->end)) {
        splices.push_back({line, end_of_line(text_, pair->end), ""});
    } else if (has_comma && !ends_line(text_, pair->end)) {
        splices.push_back({pair->begin, text_.find_first_not_of(" \t", pair->end), ""});
    } else {
        splices.push_back({text_.find_last_not_of(" \t", pair->begin - 1) + 1, pair->end, ""});
    }
    apply(std::move(splices));
}

}  // namespace khub
