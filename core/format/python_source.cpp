#include "format/python_source.hpp"

#include <algorithm>
#include <cctype>
#include <set>
#include <span>

namespace khub {
namespace {

using TokenKind = PythonToken::Kind;
using Tokens = std::span<const PythonToken>;

bool is_word_letter(char letter) {
    const auto byte = static_cast<unsigned char>(letter);
    return std::isalnum(byte) != 0 || letter == '_' || byte >= 0x80;
}

bool starts_with_quote(std::string_view text) {
    return text.starts_with('"') || text.starts_with('\'');
}

PythonToken take_string(std::string_view& rest) {
    const bool triple = rest.starts_with(R"(""")") || rest.starts_with("'''");
    const std::string_view quote = rest.substr(0, triple ? 3 : 1);
    std::size_t end = quote.size();
    while (end < rest.size() && !rest.substr(end).starts_with(quote) &&
           (triple || rest[end] != '\n')) {
        end += rest[end] == '\\' ? 2 : 1;
    }
    const PythonToken token{TokenKind::string, rest.substr(quote.size(), end - quote.size())};
    rest.remove_prefix(std::min(end + quote.size(), rest.size()));
    return token;
}

PythonToken take_token(std::string_view& rest) {
    const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_word_letter));
    const bool is_prefix = word.size() <= 2 && word.find_first_not_of("rRuUbB") == word.npos;
    if (is_prefix && starts_with_quote(rest.substr(word.size()))) {
        rest.remove_prefix(word.size());
        return take_string(rest);
    }
    const PythonToken token = word.empty() ? PythonToken{TokenKind::sign, rest.substr(0, 1)}
                                           : PythonToken{TokenKind::word, word};
    rest.remove_prefix(token.text.size());
    return token;
}

bool opens_block(const PythonStatement& statement) {
    return contains(Strings{"if", "elif", "else", "try", "except", "finally", "for", "while",
                            "with", "def", "class", "async"},
                    statement.tokens.front().text) &&
           statement.tokens.front().kind == TokenKind::word;
}

/// The strings of an expression that is made of literal lists and tuples only.
std::optional<Strings> literal_strings(Tokens tokens) {
    Strings strings;
    bool after_string = false;
    bool after_value = false;
    for (const PythonToken& token : tokens) {
        if (token.kind == TokenKind::string) {
            (after_string ? strings.back() : strings.emplace_back()) += token.text;
        } else if (token.is("[") || token.is("(")) {
            if (after_value) {
                return std::nullopt;
            }
        } else if (!token.is("]") && !token.is(")") && !token.is(",") &&
                   !(token.is("+") && !after_string)) {
            return std::nullopt;
        }
        after_string = token.kind == TokenKind::string;
        after_value = after_string || token.is("]") || token.is(")");
    }
    return strings;
}

/// Applies a statement that starts with `__all__` to `names`; `rest` is the tokens after `__all__`.
/// Returns false if the effect cannot be known without running Python.
bool apply_change(Tokens rest, std::set<std::string>& names) {
    const auto is = [&](std::size_t index, std::string_view text) {
        return index < rest.size() && rest[index].is(text);
    };
    std::size_t value = 0;
    if ((is(0, "+") && is(1, "=")) || (is(0, ".") && (is(1, "extend") || is(1, "append")))) {
        value = 2;
    } else if (is(0, "=") || is(0, ":")) {
        while (value < rest.size() && !is(value, "=")) {
            ++value;
        }
        if (value++ == rest.size()) {
            return true;
        }
        names.clear();
    }
    const auto strings = value == 0 ? std::nullopt : literal_strings(rest.subspan(value));
    if (strings) {
        names.insert(strings->begin(), strings->end());
    }
    return strings.has_value();
}

/// Whether a statement that mentions `__all__`, other than by a top-level assignment, could change
/// the list.
bool may_change_names(Tokens tokens) {
    for (std::size_t index = 0; index < tokens.size(); ++index) {
        if (!tokens[index].is("__all__") || (index > 0 && tokens[index - 1].is("."))) {
            continue;
        }
        const bool is_read = index + 1 == tokens.size() || tokens[index + 1].is(")") ||
                             (index > 0 && tokens[index - 1].is("in"));
        if (!is_read || tokens[0].is("from") || tokens[0].is("del")) {
            return true;
        }
    }
    return false;
}

}  // namespace

std::vector<PythonStatement> split_python_statements(std::string_view source) {
    std::vector<PythonStatement> statements;
    PythonStatement current;
    int depth = 0;
    const auto finish = [&](bool same_line) {
        const bool nested = current.nested || (!current.tokens.empty() && opens_block(current));
        if (!current.tokens.empty()) {
            statements.push_back({nested, std::move(current.tokens)});
        }
        current = {same_line && nested, {}};
    };

    std::string_view rest = source.substr(source.starts_with("\xef\xbb\xbf") ? 3 : 0);
    for (bool line_start = true; !rest.empty();) {
        const char letter = rest.front();
        if (letter == '#') {
            rest.remove_prefix(std::min(rest.find_first_of("\r\n"), rest.size()));
        } else if (rest.starts_with("\\\n") || rest.starts_with("\\\r")) {
            rest.remove_prefix(rest.substr(1).starts_with("\r\n") ? 3 : 2);
        } else if (depth == 0 && (letter == '\n' || letter == '\r' || letter == ';')) {
            finish(letter == ';');
            line_start = letter != ';';
            rest.remove_prefix(1);
        } else if (std::isspace(static_cast<unsigned char>(letter)) != 0) {
            current.nested = current.nested || (line_start && (letter == ' ' || letter == '\t'));
            rest.remove_prefix(1);
        } else {
            line_start = false;
            depth += contains("([{", rest.substr(0, 1)) ? 1 : 0;
            depth -= depth > 0 && contains(")]}", rest.substr(0, 1)) ? 1 : 0;
            current.tokens.push_back(take_token(rest));
        }
    }
    finish(false);
    return statements;
}

PublicNames read_public_names(std::string_view source) {
    std::set<std::string> names;
    bool mentioned = false;
    bool computed = false;
    for (const PythonStatement& statement : split_python_statements(source)) {
        const Tokens tokens = statement.tokens;
        if (!statement.nested && tokens.front().is("__all__")) {
            mentioned = true;
            computed = !apply_change(tokens.subspan(1), names) || computed;
        } else if (may_change_names(tokens)) {
            mentioned = true;
            computed = true;
        }
    }
    if (!mentioned) {
        return {};
    }
    return {Strings(names.begin(), names.end()), computed};
}

}  // namespace khub
