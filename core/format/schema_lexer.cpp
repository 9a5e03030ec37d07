#include "format/schema_lexer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace khub {
namespace {

bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

bool is_letter(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
}

}  // namespace

SchemaLexer::SchemaLexer(std::string_view text) : text_(text) {
    next();
}

std::string_view SchemaLexer::next() {
    const std::string_view passed = text();
    begin_ = end_ = std::min(text_.size(), text_.find_first_not_of(" \t\r\n", end_));
    const char first = at(begin_);
    if (begin_ == text_.size()) {
        token_ = Token::end;
    } else if (is_letter(first)) {
        token_ = Token::word;
        while (is_letter(at(end_)) || is_digit(at(end_))) {
            ++end_;
        }
    } else if (is_digit(first) || (first == '.' && is_digit(at(begin_ + 1)))) {
        scan_number();
    } else if (first == '"' || first == '\'') {
        scan_string();
    } else {
        token_ = Token::mark;
        const std::string_view rest = text_.substr(begin_);
        end_ += rest.starts_with("...") ? 3 : rest.starts_with("->") ? 2 : 1;
        // An error shows the whole of a UTF-8 character.
        while ((static_cast<unsigned char>(at(end_)) & 0xC0U) == 0x80U) {
            ++end_;
        }
    }
    return passed;
}

void SchemaLexer::scan_number() {
    token_ = Token::number;
    const auto is_exponent_sign = [this] {
        return (at(end_) == '-' || at(end_) == '+') && (at(end_ - 1) == 'e' || at(end_ - 1) == 'E');
    };
    while (is_digit(at(end_)) || is_letter(at(end_)) || at(end_) == '.' || is_exponent_sign()) {
        ++end_;
    }
}

void SchemaLexer::scan_string() {
    token_ = Token::string;
    for (++end_; at(end_) != at(begin_); end_ += at(end_) == '\\' ? 2 : 1) {
        if (end_ >= text_.size() || at(end_) == '\n') {
            throw error("a string does not end");
        }
    }
    ++end_;
}

std::string SchemaLexer::string_value() const {
    constexpr std::string_view escapes = "\\'\"abfnrtv";
    constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
    std::string value;
    for (std::size_t index = begin_ + 1; index + 1 < end_; ++index) {
        if (at(index) != '\\') {
            value += at(index);
        } else if (const auto known = escapes.find(at(++index)); known != std::string_view::npos) {
            value += meanings[known];
        } else if (const auto octal = parse_integer(text_.substr(index, 3), 8);
                   octal && is_digit(at(index)) && *octal < 256) {
            value += static_cast<char>(*octal);
            index += 2;
        } else {
            throw error("a string has an unknown escape");
        }
    }
    return value;
}

bool SchemaLexer::accept(std::string_view wanted) {
    const bool is_there = text() == wanted;
    if (is_there) {
        next();
    }
    return is_there;
}

void SchemaLexer::expect(std::string_view wanted) {
    if (!accept(wanted)) {
        throw expected(fmt::format("`{}`", wanted));
    }
}

Error SchemaLexer::error(std::string_view problem) const {
    return Error(Errc::invalid_input, fmt::format("invalid schema: {}", problem))
        .with_note(fmt::format("at character {} of `{}`", begin_ + 1, text_));
}

Error SchemaLexer::expected(std::string_view what) const {
    return error(fmt::format("expected {}, but found {}", what,
                             token_ == Token::end ? "the end" : fmt::format("`{}`", text())));
}

}  // namespace khub
