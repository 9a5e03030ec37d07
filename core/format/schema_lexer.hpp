#pragma once

#include <string>
#include <string_view>

#include "base/error.hpp"

namespace khub {

/// The tokens of a Torch schema, one at a time.
class SchemaLexer {
public:
    enum class Token { word, number, string, mark, end };

    /// `text` must outlive it.
    explicit SchemaLexer(std::string_view text);

    [[nodiscard]] Token token() const { return token_; }
    /// The current token as it is written.
    [[nodiscard]] std::string_view text() const { return text_.substr(begin_, end_ - begin_); }
    /// What the current string token means.
    [[nodiscard]] std::string string_value() const;

    /// Moves on, and returns the token that was current.
    std::string_view next();
    /// Moves on if the current token is this one.
    bool accept(std::string_view wanted);
    void expect(std::string_view wanted);

    /// An `Errc::invalid_input` at the current token.
    [[nodiscard]] Error error(std::string_view problem) const;
    [[nodiscard]] Error expected(std::string_view what) const;

private:
    [[nodiscard]] char at(std::size_t index) const {
        return index < text_.size() ? text_[index] : '\0';
    }
    void scan_number();
    void scan_string();

    std::string_view text_;
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
    Token token_ = Token::end;
};

}  // namespace khub
