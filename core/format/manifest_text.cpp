#include "format/manifest_text.hpp"

#include <algorithm>
#include <vector>

#include "base/toml.hpp"
#include "format/manifest.hpp"

namespace khub {
namespace {

constexpr std::size_t line_width = 100;

std::string assignment(const Value& member) {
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

std::string child_path(const std::string& path, const Value& member) {
    return (path.empty() ? "" : path + ".") + toml_key(member.key());
}

/// Each header has an empty line before it.
std::string table_text(const Value& table, const std::string& path) {
    std::string own;
    std::string nested;
    for (const Value& member : table.members()) {
        if (member.is_object()) {
            nested += table_text(member, child_path(path, member));
        } else {
            own += assignment(member);
        }
    }
    const bool needs_header = !path.empty() && (!own.empty() || nested.empty());
    return (needs_header ? "\n[" + path + "]\n" : "") + own + nested;
}

class Editor {
public:
    explicit Editor(std::string_view text) : newline_(contains(text, "\r\n") ? "\r\n" : "\n") {
        for (std::string& line : split_lines(text)) {
            lines_.push_back({std::move(line), false, {}});
        }
    }

    void change(const Value& old, const Value& wanted, const std::string& path) {
        const std::size_t header = old.source()->begin.line;
        std::size_t last_own = 0;
        for (const Value& member : old.members()) {
            last_own = has_header(member) ? last_own : std::max(last_own, last_line(member));
        }
        std::size_t previous = header;
        for (const Value& member : wanted.members()) {
            const Value* before = old.find(member.key());
            if (before == nullptr && member.is_object()) {
                line(last_own > 0 ? last_own : lines_.size()).after +=
                    table_text(member, child_path(path, member));
            } else if (before == nullptr) {
                line(previous).after += assignment(member);
            } else if (!has_header(*before)) {
                previous = last_line(*before);
                if (*before != member) {
                    splice(before->source()->begin, before->source()->end, to_inline_toml(member));
                }
            } else if (*before != member && before->is_object() && member.is_object()) {
                change(*before, member, child_path(path, member));
            }
        }
        for (const Value& member : old.members()) {
            if (wanted.find(member.key()) == nullptr) {
                remove(member);
            }
        }
    }

    [[nodiscard]] std::string text() const {
        std::string result;
        for (const Line& each : lines_) {
            result += (each.removed ? "" : each.text + newline_) +
                      replace_all(each.after, "\n", newline_);
        }
        return result;
    }

private:
    struct Line {
        std::string text;
        bool removed;
        std::string after;
    };

    Line& line(std::size_t number) {
        return lines_[std::clamp<std::size_t>(number, 1, lines_.size()) - 1];
    }

    static std::size_t last_line(const Value& member) { return member.source()->end.line; }

    bool has_header(const Value& member) {
        return trim(line(member.source()->key.line).text).starts_with('[');
    }

    /// Columns count code points.
    std::size_t offset_of(Position position) {
        const std::string& text = line(position.line).text;
        std::uint32_t column = 0;
        for (std::size_t offset = 0; offset < text.size(); ++offset) {
            const bool starts_character = (static_cast<unsigned char>(text[offset]) & 0xC0) != 0x80;
            if (starts_character && ++column == position.column) {
                return offset;
            }
        }
        return text.size();
    }

    void splice(Position begin, Position end, const std::string& replacement) {
        const std::string head = line(begin.line).text.substr(0, offset_of(begin)) + replacement;
        const std::string tail = line(end.line).text.substr(offset_of(end));
        for (std::size_t number = begin.line; number <= end.line; ++number) {
            line(number).removed = true;
        }
        Line& first = line(begin.line);
        first.text = head + (replacement.empty() ? std::string(trim(tail)) : tail);
        first.removed = trim(first.text).empty();
    }

    /// A comment that follows on the line stays.
    void remove(const Value& member) {
        const Source& source = *member.source();
        if (!has_header(member) || !member.is_object()) {
            splice(source.key, source.end, "");
            return;
        }
        Line& header = line(source.key.line);
        header.text.erase(0, header.text.find('#'));
        header.removed = header.text.empty();
        for (const Value& child : member.members()) {
            remove(child);
        }
    }

    std::string newline_;
    std::vector<Line> lines_;
};

}  // namespace

std::string write_manifest_text(const Value& document) {
    return table_text(document, "").substr(1);
}

std::optional<std::string> edit_manifest_text(std::string_view text, const Value& wanted) {
    // The parser's columns do not count a byte order mark.
    constexpr std::string_view mark = "\xEF\xBB\xBF";
    text.remove_prefix(text.starts_with(mark) ? mark.size() : 0);
    Editor editor(text);
    editor.change(parse_toml(text, manifest_file), wanted, "");
    const std::string edited = editor.text();
    // The editor knows only the usual way to write a table, so reading back is the proof.
    try {
        return parse_toml(edited, manifest_file) == wanted ? std::optional(edited) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

}  // namespace khub
