#include <rapidcheck.h>

#include "base/json.hpp"
#include "base/toml.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

std::string repeated(std::string_view part, std::size_t times) {
    std::string text;
    for (std::size_t index = 0; index < times; ++index) {
        text += part;
    }
    return text;
}

std::string random_text() {
    return join(*rc::gen::container<Strings>(rc::gen::elementOf(
                    Strings{"a", "\"", "\\", "\n", "\x7f", "\x01", "é", ".", "'", "#", " ", "["})),
                "");
}

Value random_table(int depth) {
    Value table = Value::object();
    for (int count = *rc::gen::inRange(0, 4); count > 0; --count) {
        const int shape = *rc::gen::inRange(0, depth > 0 ? 5 : 3);
        table.set(random_text(), shape == 0   ? Value(*rc::gen::arbitrary<std::int64_t>())
                                 : shape == 1 ? Value(random_text())
                                 : shape == 2 ? Value(*rc::gen::arbitrary<bool>())
                                 : shape == 3 ? Value::array({random_table(depth - 1), 0.5})
                                              : random_table(depth - 1));
    }
    return table;
}

TEST_CASE("any document survives JSON and TOML") {
    CHECK(rc::check([] {
        const Value table = random_table(3);
        RC_ASSERT(parse_json(to_json(table), "x") == table);
        RC_ASSERT(parse_json(to_pretty_json(table), "x") == table);
        RC_ASSERT(parse_toml("key = " + to_inline_toml(table), "x").at("key") == table);
    }));
}

TEST_CASE("JSON that would exhaust the stack or the memory is refused") {
    check_mentions(error_of([] { parse_json(repeated("[", 200'000), "deep.json"); }),
                   "deep.json: JSON is nested deeper than 64");
    check_mentions(error_of([] { parse_json("[" + repeated("0,", max_json_values) + "0]", "x"); }),
                   "more than 500000 values");
    CHECK(parse_json(repeated("[", 64) + repeated("]", 64), "x").is_array());
}

TEST_CASE("JSON that readers would disagree on is refused") {
    check_mentions(error_of([] { parse_json(R"({"a": 1, "a": 2})", "x"); }), "`a` is repeated");
    check_mentions(error_of([] { parse_json(std::string("{}\0x", 4), "x"); }), "NUL");
    check_mentions(error_of([] { parse_json("{\n\"a\": }", "x"); }), "line 2");
}

TEST_CASE("JSON replaces a byte that is not UTF-8, or escapes it as Python does") {
    CHECK(to_json("é\xe9\b\x1f/") == "\"é\uFFFD\\b\\u001f/\"");
    CHECK(to_json("é\xe9\xed\xa0\x80", StrayBytes::escape) == R"("é\udce9\udced\udca0\udc80")");
}

TEST_CASE("TOML 1.1 is read, and its abandoned drafts are not") {
    CHECK(parse_toml("a = { # c\n b = \"\\e\\xe9\"\n, }", "x").at("a").at("b") == "\x1bé");
    for (const std::string value :
         {"07:32", "1979-05-27 07:32Z", "1979-05-27T07:32-07:00", "23:59:60", "1e-999",
          "'\u2028\u0085' # \u2028\u0085 x", "{ b = 07:32}"}) {
        CAPTURE(value);
        CHECK(parse_toml("a = " + value, "x").find("a") != nullptr);
    }
    for (const char* text : {"é = 1", "a+b = 1", "a = {,}", "a = 23:59:61"}) {
        check_mentions(error_of([&] { parse_toml(text, "x"); }), "not valid TOML");
    }
}

TEST_CASE("a letter beyond ASCII is no white space in TOML") {
    for (const std::string letter : {"é", "Ж", "ア", "\ufe70"}) {
        CHECK(parse_toml("a = \"\"\"\\\n " + letter + "\"\"\"", "x").at("a") == letter);
        check_mentions(error_of([&] { parse_toml("a = 1" + letter, "x"); }), "not valid TOML");
    }
}

TEST_CASE("TOML that would exhaust the stack is refused before parsing") {
    const std::string long_key = repeated("a.", 100'000) + "a";
    for (const std::string& text :
         {long_key + " = 1", "[" + long_key + "]", "x = { " + long_key + " = 1 }",
          repeated("\"a\" . ", 100'000) + "a = 1"}) {
        check_mentions(error_of([&] { parse_toml(text, "x"); }), "more than 32 parts");
    }
    check_mentions(error_of([] { parse_toml("\nx = " + repeated("[", 100'000), "f"); }),
                   "f:2:37: TOML is nested deeper");
}

TEST_CASE("dots and brackets in strings and comments count against no limit") {
    const std::string noise = repeated("[.{", 100);
    const Value document = parse_toml("a = '" + noise + "' # " + noise + "\nb = \"\"\"\\\"" +
                                          noise + "\n\"\"\"\nc = [" + repeated("1.5,", 100) + "]",
                                      "x");
    CHECK(document.at("a").as_string() == noise);
    CHECK(document.at("c").items().size() == 100);
}

TEST_CASE("a wrong type or key is reported with its place and a suggestion") {
    const Value general =
        parse_toml("[general]\nversion = \"x\"\n  licence = 1\n", "build.toml").at("general");
    CHECK(error_of([&] { static_cast<void>(general.at("version").as_integer()); }).message() ==
          "build.toml:2:11: expected an integer for `version`, found a string");
    const Error unknown = error_of([&] { general.refuse_unknown_keys({"version", "license"}); });
    CHECK(unknown.message() == "build.toml:3:3: unknown key `licence` in `general`");
    CHECK(unknown.hint() == "did you mean `license`?");
}

TEST_CASE("a value may be replaced by its own member") {
    Value value = Value::object({{"inner", Value::object({{"n", 1}})}});
    value = value.at("inner");
    CHECK(to_json(value) == R"({"n":1})");
}

}  // namespace
}  // namespace khub
