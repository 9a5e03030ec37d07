#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/text.hpp"
#include "format/schema.hpp"

namespace khub {
namespace {

/// The tokens of a Torch schema, one at a time.
class SchemaLexer {
public:
    enum class Token { word, number, string, mark, end };

    /// `text` must outlive the lexer.
    explicit SchemaLexer(std::string_view text);

    [[nodiscard]] Token token() const { return token_; }
    /// The current token as it is written.
    [[nodiscard]] std::string_view text() const { return text_.substr(begin_, end_ - begin_); }
    /// The value of the current string token, with its escapes decoded.
    [[nodiscard]] std::string string_value() const;

    /// Advances, and returns the token that was current.
    std::string_view next();
    /// Advances if the current token is `wanted`.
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

bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

bool is_letter(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
}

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
        // Take the whole UTF-8 character, so that an error message does not show half of it.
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

using Kind = SchemaType::Kind;
using Token = SchemaLexer::Token;

// Every word in these lists has a space on both sides, which `lists` relies on.
constexpr std::pair<Kind, std::string_view> base_types[] = {
    {Kind::tensor, " Tensor "},
    {Kind::integer, " int SymInt DeviceIndex Layout MemoryFormat "},
    {Kind::real, " float "},
    {Kind::boolean, " bool SymBool "},
    {Kind::string, " str Dimname "},
    {Kind::scalar, " Scalar complex "},
    {Kind::data_type, " ScalarType "},
    {Kind::device, " Device "},
    {Kind::opaque,
     " Generator Storage Stream QScheme Quantizer Capsule Any AnyClassType AnyEnumType"
     " None NoneType "},
};
constexpr std::string_view keywords =
    " and as assert break class continue def del elif else for global if import in is not or pass"
    " raise return while with Ellipsis False None NoneType True ";
constexpr std::string_view named_constants =
    " float complex long strided Mean contiguous_format uint8 int8 int16 int32 int64 float16"
    " float32 float64 bfloat16 bool half double short int complex64 complex128"
    " complex32 chalf cfloat cdouble uint16 uint32 uint64 qint8 quint8 qint32 float8_e4m3fn"
    " float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2 ";

bool lists(std::string_view words, std::string_view word) {
    return contains(words, fmt::format(" {} ", word));
}

SchemaType wrapped(Kind kind, SchemaType element) {
    SchemaType type{.kind = kind};
    type.elements.push_back(std::move(element));
    return type;
}

class SchemaParser {
public:
    explicit SchemaParser(std::string_view text) : lexer_(text) {}

    Schema parse() {
        Schema schema;
        read_name(schema);
        read_parameters(schema);
        lexer_.expect("->");
        if (lexer_.text() == "(") {
            schema.more_results = read_open_list([&] { schema.results.push_back(read_result()); });
        } else if (lexer_.accept("...")) {
            schema.more_results = true;
        } else {
            schema.results.push_back(read_result());
        }
        if (lexer_.token() != Token::end) {
            throw lexer_.expected("the end");
        }
        return schema;
    }

private:
    template <typename Read>
    void read_list(std::string_view open, std::string_view close, Read read_item) {
        lexer_.expect(open);
        if (!lexer_.accept(close)) {
            do {
                read_item();
            } while (lexer_.accept(","));
            lexer_.expect(close);
        }
    }

    /// Reads a list in parentheses, and returns whether the list ends with `...`.
    template <typename Read>
    bool read_open_list(Read read_item) {
        bool has_more = false;
        read_list("(", ")", [&] {
            if (has_more) {
                throw lexer_.error("`...` must come last");
            }
            has_more = lexer_.accept("...");
            if (!has_more) {
                read_item();
            }
        });
        return has_more;
    }

    std::string read_identifier(std::string_view what) {
        if (lexer_.token() != Token::word || lists(keywords, lexer_.text())) {
            throw lexer_.expected(what);
        }
        return std::string(lexer_.next());
    }

    void read_name(Schema& schema) {
        schema.name = read_identifier("the operation's name");
        if (lexer_.accept(":")) {
            lexer_.expect(":");
            schema.space = std::exchange(schema.name, read_identifier("the operation's name"));
        }
        if (lexer_.accept(".")) {
            if (lexer_.text() == "default" || lexer_.text().starts_with("__")) {
                throw lexer_.error(fmt::format("an overload cannot be `{}`", lexer_.text()));
            }
            schema.name += '.' + read_identifier("the overload's name");
        }
    }

    void read_parameters(Schema& schema) {
        bool keyword_only = false;
        bool has_defaults = false;
        schema.more_parameters = read_open_list([&] {
            if (lexer_.accept("*")) {
                keyword_only = true;
                return;
            }
            SchemaParameter parameter{.type = read_sized_type(), .keyword_only = keyword_only};
            parameter.name = read_identifier("a parameter's name");
            if (lexer_.accept("=")) {
                parameter.default_value = read_default(parameter.type);
                has_defaults = true;
            } else if (has_defaults && !keyword_only && parameter.type.kind != Kind::list) {
                // Torch exempts lists from this rule, because some of its own old schemas break it.
                throw lexer_.error(fmt::format(
                    "`{}` has no default, but follows a parameter with one", parameter.name));
            }
            schema.parameters.push_back(std::move(parameter));
        });
        if (schema.more_parameters && has_defaults) {
            throw lexer_.error("`...` cannot follow a parameter with a default");
        }
    }

    SchemaParameter read_result() {
        SchemaParameter result{.type = read_sized_type()};
        if (lexer_.token() == Token::word) {
            result.name = read_identifier("a result's name");
        }
        return result;
    }

    /// Only the outermost list may have a size.
    SchemaType read_sized_type() {
        SchemaType type = read_type(0);
        if (!lexer_.accept("[")) {
            return type;
        }
        type = wrapped(Kind::list, std::move(type));
        type.size = lexer_.token() == Token::number ? parse_integer(lexer_.text()) : std::nullopt;
        if (!type.size) {
            throw lexer_.expected("a size or `]`");
        }
        lexer_.next();
        lexer_.expect("]");
        type.alias = read_alias();
        return lexer_.accept("?") ? wrapped(Kind::optional, std::move(type)) : type;
    }

    SchemaType read_type(std::size_t depth) {
        const auto deepen = [&] {
            if (++depth > max_schema_depth) {
                throw lexer_.error(fmt::format("a type is over {} deep", max_schema_depth));
            }
        };
        deepen();
        SchemaType type = read_base_type(depth);
        for (;; deepen()) {
            if (SchemaLexer ahead = lexer_; ahead.accept("[") && ahead.accept("]")) {
                lexer_ = ahead;
                type = wrapped(Kind::list, std::move(type));
                type.alias = read_alias();
            } else if (lexer_.accept("?")) {
                type = wrapped(Kind::optional, std::move(type));
            } else {
                return type;
            }
        }
    }

    SchemaType read_base_type(std::size_t depth) {
        SchemaType type;
        const auto read_elements = [&] {
            read_list("(", ")", [&] { type.elements.push_back(read_type(depth)); });
        };
        if (lexer_.text() == "(") {
            type.kind = Kind::tuple;
            read_elements();
            return type;
        }
        if (lexer_.token() != Token::word) {
            throw lexer_.expected("a type");
        }
        type.name = lexer_.text();
        if (lists(" Dict Union Future Await RRef ", type.name)) {
            lexer_.next();
            read_elements();
            const std::size_t count = type.elements.size();
            if (type.name == "Union" ? count < 2 : count != (type.name == "Dict" ? 2U : 1U)) {
                throw lexer_.error(
                    fmt::format("`{}` cannot have {}", type.name, count_of(count, "type")));
            }
        } else if (lexer_.accept("__torch__")) {
            for (const char* part : {".", "torch", ".", "classes"}) {
                lexer_.expect(part);
                type.name += part;
            }
            for (const char* part : {"a namespace", "a class"}) {
                lexer_.expect(".");
                type.name += '.' + read_identifier(part);
            }
        } else {
            type.kind = kind_of(type.name);
            lexer_.next();
        }
        type.alias = read_alias();
        return type;
    }

    [[nodiscard]] Kind kind_of(const std::string& name) const {
        Strings known;
        for (const auto& [kind, names] : base_types) {
            if (lists(names, name)) {
                return kind;
            }
            for (std::string& other : split(trim(names), ' ')) {
                known.push_back(std::move(other));
            }
        }
        throw lexer_.error(fmt::format("unknown type `{}`", name))
            .with_hint(name == "double"    ? "write `float`"
                       : name == "int64_t" ? "write `int`"
                                           : did_you_mean(name, known));
    }

    std::string read_alias_sets() {
        Strings sets;
        do {
            sets.push_back(lexer_.accept("*") ? "*" : read_identifier("an alias set"));
        } while (lexer_.accept("|"));
        return join(sets, "|");
    }

    std::string read_alias() {
        if (!lexer_.accept("(")) {
            return lexer_.accept("!") ? "!" : "";
        }
        std::string alias = '(' + read_alias_sets();
        if (lexer_.accept("!")) {
            alias += '!';
        }
        if (lexer_.accept("->")) {
            alias += "->" + read_alias_sets();
        }
        lexer_.expect(")");
        return alias + ')';
    }

    Value read_default(const SchemaType& type) {
        if (type.kind == Kind::tensor || lists(" Generator Quantizer ", type.name)) {
            lexer_.expect("None");
            return {};
        }
        if (type.kind == Kind::opaque || type.kind == Kind::tuple) {
            throw lexer_.error(fmt::format("`{}` cannot have a default", type.to_string()));
        }
        if (type.kind == Kind::device && lexer_.token() != Token::string) {
            throw lexer_.expected("a device in quotes");
        }
        if (type.kind != Kind::list || (type.size && lexer_.text() != "[")) {
            return read_constant();
        }
        Value items = Value::array();
        read_list("[", "]", [&] { items.push_back(read_constant()); });
        return items;
    }

    Value read_constant() {
        if (lexer_.accept("None")) {
            return {};
        }
        if (lexer_.text() == "True" || lexer_.text() == "False") {
            return lexer_.next() == "True";
        }
        if (lexer_.token() == Token::string) {
            Value text = lexer_.string_value();
            lexer_.next();
            return text;
        }
        if (lexer_.token() == Token::word && lists(named_constants, lexer_.text())) {
            return Value::object({{"name", lexer_.next()}});
        }
        return read_number();
    }

    Value read_number() {
        std::string text = lexer_.accept("-") ? "-" : "";
        if (lexer_.token() != Token::number) {
            throw lexer_.expected("a number, a string, `True`, `False` or `None`");
        }
        text += lexer_.text();
        const bool is_imaginary = text.ends_with('j');
        const char* end = text.data() + text.size() - (is_imaginary ? 1 : 0);
        double real = 0;
        const auto [stop, problem] = std::from_chars(text.data(), end, real);
        const auto integer = parse_integer(text);
        if (stop != end || problem != std::errc() ||
            (!integer && text.find_first_of(".eEj") == std::string::npos)) {
            throw lexer_.error(fmt::format("`{}` is not a number of 64 bits", text));
        }
        lexer_.next();
        if (is_imaginary) {
            return Value::object({{"name", text}});
        }
        return integer ? Value(*integer) : Value(real);
    }

    SchemaLexer lexer_;
};

}  // namespace

Schema Schema::parse(std::string_view text) {
    if (text.size() > max_schema_bytes) {
        throw Error(Errc::invalid_input,
                    fmt::format("a schema is longer than {} bytes", max_schema_bytes));
    }
    return SchemaParser(text).parse();
}

}  // namespace khub
