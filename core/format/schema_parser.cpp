#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "format/schema.hpp"
#include "format/schema_lexer.hpp"

namespace khub {
namespace {

using Kind = SchemaType::Kind;
using Token = SchemaLexer::Token;

// Each list has a space on both sides of every word.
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

    /// Returns whether it ends with `...`.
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
                // Torch lets lists through, for the sake of its own old schemas.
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
