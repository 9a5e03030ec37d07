#include "format/schema.hpp"

#include <doctest/doctest.h>

#include <span>

#include "base/files.hpp"
#include "format/manifest.hpp"
#include "support/errors.hpp"

namespace khub {

// tests/interop/test_schemas.py holds PyTorch to the same list.
TEST_CASE("schemas are taken and refused as listed, and their one spelling reads the same") {
    const Strings lines = split_lines(read_file("tests/format/schemas.txt"));
    REQUIRE(lines.size() > 60);
    for (const std::string& line : std::span(lines).subspan(1)) {
        INFO(line);
        const auto schema = Schema::try_parse(line.substr(2));
        CHECK(schema.has_value() == line.starts_with('+'));
        if (schema) {
            CHECK(Schema::parse(schema->to_string()).to_string() == schema->to_string());
        }
    }
}

TEST_CASE("a schema gives its name, types, marks and defaults") {
    const Schema schema = Schema::parse(
        "ns::f.out(Tensor (a!)? x,int[2] k=[1,-2], *, str s='a\\'') -> (Tensor y,int)");
    CHECK(schema.space == "ns");
    CHECK(schema.parameters[0].type.kind == SchemaType::Kind::optional);
    CHECK(schema.parameters[0].type.is_written());
    CHECK_FALSE(schema.parameters[1].type.is_written());
    CHECK(schema.parameters[1].default_value == Value::array({1, -2}));
    CHECK(schema.parameters[2].keyword_only);
    CHECK(schema.to_string() ==
          "f.out(Tensor(a!)? x, int[2] k=[1, -2], *, str s=\"a'\") -> (Tensor y, int)");
    CHECK(normalize_schema("f(float a=1e0) -> (Tensor)") == "f(float a=1.0) -> Tensor");
}

TEST_CASE("a bad schema's error says what and where") {
    const auto refusal = [](const std::string& text) {
        return error_of([&] { Schema::parse(text); });
    };
    check_mentions(refusal("f(Tensr x) -> ()"), "did you mean `Tensor`");
    check_mentions(refusal("f(Tensr x) -> ()"), "at character 3");
    check_mentions(refusal("f() → ()"), "expected `->`, but found `→`");
    check_mentions(refusal("f(" + std::string(4000, '(')), "over 16 deep");
    check_mentions(refusal("f(int" + std::string(4000, '?')), "over 16 deep");
    check_mentions(refusal(std::string(9000, 'f')), "8192 bytes");
}

TEST_CASE("a package declares each operation with a schema of that name") {
    const auto refusal = [](const std::string& schema) {
        return error_of([&] {
            PackageTable::parse("[package.operations]\nf = '" + schema + "'", "khub.toml");
        });
    };
    check_mentions(refusal("f(Tensor x)"), "khub.toml:2:5: invalid schema: expected `->`");
    check_mentions(refusal("g() -> ()"), "the schema of `f` is that of `g`");
}

}  // namespace khub
