#include "format/jinja.hpp"

#include <algorithm>
#include <cctype>
#include <span>

#include "base/json.hpp"
#include "format/python_source.hpp"

namespace khub {
namespace {

constexpr std::string_view jinja_spaces = " \t\r\n";

struct JinjaPiece {
    enum class Kind { text, value, block };

    Kind kind = Kind::text;
    std::string_view text;
    /// Jinja's expressions use Python's syntax, so the Python tokenizer splits them.
    std::vector<PythonToken> tokens;
};

Error jinja_error(const std::string& message) {
    return {Errc::invalid_input, message};
}

bool is_truthy(const Value& value) {
    return !value.is_null() && value != Value(false) && value != Value(0) && value != Value("") &&
           value != Value::array();
}

std::string jinja_text(const Value& value) {
    return value.is_string() ? value.as_string() : value.is_null() ? "" : to_json(value);
}

/// Evaluates an expression while parsing it, without building a syntax tree.
class JinjaExpression {
public:
    JinjaExpression(std::span<const PythonToken> tokens, const Value& variables, std::size_t& steps)
        : tokens_(tokens), variables_(variables), steps_(steps) {}

    Value whole() {
        Value value = either(0);
        if (!tokens_.empty()) {
            throw jinja_error(fmt::format("`{}` is not supported here", tokens_.front().text));
        }
        return value;
    }

private:
    PythonToken next() {
        if (tokens_.empty()) {
            throw jinja_error("an expression ends too early");
        }
        const PythonToken token = tokens_.front();
        tokens_ = tokens_.subspan(1);
        return token;
    }

    bool take(std::string_view word) {
        if (!tokens_.empty() && tokens_.front().is(word)) {
            next();
            return true;
        }
        // The tokenizer splits a two-character operator, such as `==`, into two tokens.
        if (word.size() == 2 && tokens_.size() > 1 && tokens_[0].is(word.substr(0, 1)) &&
            tokens_[1].is(word.substr(1))) {
            tokens_ = tokens_.subspan(2);
            return true;
        }
        return false;
    }

    Value enclosed(std::string_view closer, std::size_t depth) {
        Value value = either(depth + 1);
        if (!take(closer)) {
            throw jinja_error(fmt::format("`{}` is missing", closer));
        }
        return value;
    }

    Value either(std::size_t depth) {
        if (depth > max_template_depth) {
            throw jinja_error("an expression is nested too deeply");
        }
        Value value = both(depth);
        while (take("or")) {
            const Value other = both(depth);
            value = is_truthy(value) ? value : other;
        }
        return value;
    }

    Value both(std::size_t depth) {
        Value value = comparison(depth);
        while (take("and")) {
            const Value other = comparison(depth);
            value = is_truthy(value) ? other : value;
        }
        return value;
    }

    Value comparison(std::size_t depth) {
        std::size_t negations = 0;
        while (take("not")) {
            ++negations;
        }
        Value value = operand(depth);
        if (take("==")) {
            value = value == operand(depth);
        } else if (take("!=")) {
            value = value != operand(depth);
        }
        return negations == 0 ? value : Value(is_truthy(value) == (negations % 2 == 0));
    }

    Value operand(std::size_t depth) {
        for (Value value = atom(depth);;) {
            constexpr std::size_t bytes_per_step = 64;
            steps_ += 1 + (value.is_array() ? value.items().size() : 0) +
                      (value.is_string() ? value.as_string().size() / bytes_per_step : 0);
            if (steps_ > max_template_steps) {
                throw jinja_error(fmt::format("it takes more than {} steps", max_template_steps));
            }
            if (take("[")) {
                value = item_of(value, enclosed("]", depth).as_integer());
            } else if (take("|")) {
                const std::string_view name = next().text;
                value = filtered(value, name, take("(") ? enclosed(")", depth) : Value());
            } else {
                return value;
            }
        }
    }

    Value atom(std::size_t depth) {
        if (take("(")) {
            return enclosed(")", depth);
        }
        const int sign = take("-") ? -1 : 1;
        const PythonToken token = next();
        if (token.kind == PythonToken::Kind::string) {
            return replace_all(token.text, "\\n", "\n");
        }
        if (const auto number = parse_integer(token.text)) {
            return sign * *number;
        }
        if (token.kind != PythonToken::Kind::word || sign < 0) {
            throw jinja_error(fmt::format("`{}` is not supported here", token.text));
        }
        if (const std::string word = to_lower(token.text); word == "true" || word == "false") {
            return word == "true";
        }
        const Value* found = variables_.find(token.text);
        return found != nullptr ? *found : Value();
    }

    static Value item_of(const Value& list, std::int64_t index) {
        const std::int64_t size = list.is_array() ? std::ssize(list.items()) : 0;
        return index < -size || index >= size
                   ? Value()
                   : list.items()[static_cast<std::size_t>(index < 0 ? index + size : index)];
    }

    static Value filtered(const Value& value, std::string_view name, const Value& argument) {
        if (name == "default") {
            return value.is_null() ? argument : value;
        }
        if (name == "length") {
            return value.is_array() ? value.items().size() : jinja_text(value).size();
        }
        if (name == "join") {
            const Strings items = value.is_null() ? Strings{} : value.as_strings();
            const std::string separator = jinja_text(argument);
            if (items.size() * separator.size() > max_rendered_bytes) {
                throw jinja_error("the result of `join` is too large");
            }
            return join(items, separator);
        }
        if (name == "lower" || name == "upper") {
            std::string text = jinja_text(value);
            std::ranges::transform(text, text.begin(), [&](unsigned char each) {
                return name == "lower" ? std::tolower(each) : std::toupper(each);
            });
            return text;
        }
        throw jinja_error(fmt::format("the filter `{}` is not supported", name));
    }

    std::span<const PythonToken> tokens_;
    const Value& variables_;
    std::size_t& steps_;
};

class JinjaRenderer {
public:
    JinjaRenderer(std::string_view text, Value variables)
        : text_(text), place_(text), variables_(std::move(variables)) {}

    std::string render() {
        split_pieces();
        if (const std::string_view stray = render_until_closer(true, 0); !stray.empty()) {
            throw jinja_error(fmt::format("`{}` closes nothing", stray));
        }
        return std::move(result_);
    }

    /// The line of what was read last.
    [[nodiscard]] std::size_t line() const {
        return 1 + static_cast<std::size_t>(std::count(text_.data(), place_.data(), '\n'));
    }

private:
    static std::size_t find_opener(std::string_view text, bool is_raw) {
        for (std::size_t at = text.find('{'); at < text.size(); at = text.find('{', at + 1)) {
            const std::string_view opener = text.substr(at, 2);
            const std::size_t word = opener == "{%" ? text.find_first_not_of("- ", at + 2) : at;
            if (is_raw ? word < text.size() && text.substr(word).starts_with("endraw")
                       : opener == "{{" || opener == "{%" || opener == "{#") {
                return at;
            }
        }
        return text.size();
    }

    void split_pieces() {
        std::string_view rest = text_.substr(0, text_.size() - (text_.ends_with('\n') ? 1 : 0));
        for (bool is_raw = false; !rest.empty();) {
            const std::size_t open = find_opener(rest, is_raw);
            std::string_view before = rest.substr(0, open);
            place_ = rest = rest.substr(open);
            if (rest.size() > 2 && rest[2] == '-') {
                before = before.substr(0, before.find_last_not_of(jinja_spaces) + 1);
            }
            pieces_.push_back({.text = before});
            if (pieces_.size() > max_template_steps) {
                throw jinja_error("it has too many tags");
            }
            if (!rest.empty()) {
                rest = split_tag(rest, is_raw);
            }
        }
    }

    /// Returns what follows the tag that `text` starts with.
    std::string_view split_tag(std::string_view text, bool& is_raw) {
        const char sort = text[1];
        const std::size_t close = text.find(sort == '{' ? "}}" : sort == '%' ? "%}" : "#}", 2);
        if (close == std::string_view::npos) {
            throw jinja_error(fmt::format("`{}` is not closed", text.substr(0, 2)));
        }
        std::string_view inside = text.substr(2, close - 2);
        std::string_view rest = text.substr(close + 2);
        if (inside.ends_with('-')) {
            inside.remove_suffix(1);
            rest.remove_prefix(std::min(rest.find_first_not_of(jinja_spaces), rest.size()));
        } else if (sort != '{') {
            rest.remove_prefix(rest.starts_with("\r\n") ? 2 : rest.starts_with('\n') ? 1 : 0);
        }
        inside = trim(inside.substr(inside.starts_with('-') ? 1 : 0));
        if (sort == '%' && (inside == "raw" || inside == "endraw")) {
            is_raw = inside == "raw";
        } else if (sort != '#') {
            JinjaPiece piece{sort == '{' ? JinjaPiece::Kind::value : JinjaPiece::Kind::block,
                             inside};
            for (const PythonStatement& line : split_python_statements(inside)) {
                piece.tokens.insert(piece.tokens.end(), line.tokens.begin(), line.tokens.end());
            }
            if (piece.tokens.empty()) {
                throw jinja_error("a tag is empty");
            }
            pieces_.push_back(std::move(piece));
        }
        return rest;
    }

    Value evaluate(const JinjaPiece& piece, std::size_t first) {
        return JinjaExpression(std::span(piece.tokens).subspan(first), variables_, steps_).whole();
    }

    /// Renders up to and including the next tag that ends a block, and returns that tag's keyword,
    /// or an empty string at the end of the text. A branch that is not taken is still walked, to
    /// find its end.
    std::string_view render_until_closer(bool is_taken, std::size_t depth) {
        while (next_ < pieces_.size()) {
            const JinjaPiece& piece = pieces_[next_++];
            place_ = piece.text;
            if (piece.kind != JinjaPiece::Kind::block) {
                if (is_taken) {
                    result_ += piece.kind == JinjaPiece::Kind::text
                                   ? std::string(piece.text)
                                   : jinja_text(evaluate(piece, 0));
                }
            } else if (const std::string_view word = piece.tokens[0].text; word == "if") {
                render_if(is_taken, depth + 1);
            } else if (word == "for") {
                render_for(piece, is_taken, depth + 1);
            } else if (word == "elif" || word == "else" || word == "endif" || word == "endfor") {
                return word;
            } else {
                throw jinja_error(fmt::format("`{}` is not supported", word));
            }
            if (++steps_ > max_template_steps || result_.size() > max_rendered_bytes) {
                throw jinja_error(fmt::format("it takes more than {} steps, or gives more than {}",
                                              max_template_steps, format_size(max_rendered_bytes)));
            }
        }
        return {};
    }

    static void require_depth(std::size_t depth) {
        if (depth > max_template_depth) {
            throw jinja_error("blocks are nested too deeply");
        }
    }

    void render_if(bool is_open, std::size_t depth) {
        require_depth(depth);
        for (std::string_view word = "if"; word != "endif";) {
            if (word.empty() || word == "endfor") {
                throw jinja_error("`endif` is missing");
            }
            const bool is_taken =
                is_open && (word == "else" || is_truthy(evaluate(pieces_[next_ - 1], 1)));
            is_open = is_open && !is_taken;
            word = render_until_closer(is_taken, depth);
        }
    }

    void render_for(const JinjaPiece& piece, bool is_taken, std::size_t depth) {
        require_depth(depth);
        if (piece.tokens.size() < 4 || !piece.tokens[2].is("in")) {
            throw jinja_error("a loop is written `for NAME in LIST`");
        }
        const Value list = is_taken ? evaluate(piece, 3) : Value();
        const std::string_view name = piece.tokens[1].text;
        const Value* found = variables_.find(name);
        const Value outer = found != nullptr ? *found : Value();
        const std::size_t body = next_;
        std::string_view closer = render_until_closer(false, depth);
        for (const Value& item : list.is_null() ? std::vector<Value>() : list.items()) {
            next_ = body;
            variables_.set(name, item);
            render_until_closer(true, depth);
        }
        if (outer.is_null()) {
            variables_.erase(name);
        } else {
            variables_.set(name, outer);
        }
        if (closer == "else") {
            closer = render_until_closer(is_taken && !is_truthy(list), depth);
        }
        if (closer != "endfor") {
            throw jinja_error("`endfor` is missing");
        }
    }

    std::string_view text_;
    std::string_view place_;
    Value variables_;
    std::vector<JinjaPiece> pieces_;
    std::size_t next_ = 0;
    std::size_t steps_ = 0;
    std::string result_;
};

}  // namespace

std::string render_jinja(std::string_view text, const Value& variables, std::string_view origin) {
    JinjaRenderer renderer(text, variables);
    try {
        return renderer.render();
    } catch (const Error& error) {
        throw error.with_context(fmt::format("{}:{}", origin, renderer.line()));
    }
}

}  // namespace khub
