#include "format/toml_editor.hpp"

#include <doctest/doctest.h>

namespace khub {
namespace {

const Strings gelu = {"dependencies", "acme/gelu"};

std::string after_set(std::string_view text, const Strings& path, const Value& value) {
    TomlEditor editor(text, "khub.toml");
    editor.set(path, value);
    REQUIRE(editor.find(path) != nullptr);
    CHECK(*editor.find(path) == value);
    return editor.text();
}

std::string after_erase(std::string_view text, const Strings& path) {
    TomlEditor editor(text, "khub.toml");
    editor.erase(path);
    CHECK(editor.find(path) == nullptr);
    return editor.text();
}

}  // namespace

TEST_CASE("a new entry goes after the last of its table, in that table's style") {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"", "[dependencies]\n\"acme/gelu\" = 2\n"},
        {"# note", "# note\n\n[dependencies]\n\"acme/gelu\" = 2\n"},
        {"[dependencies]", "[dependencies]\n\"acme/gelu\" = 2\n"},
        {"[dependencies] # all\n\n[hubs]\n", "[dependencies] # all\n\"acme/gelu\" = 2\n\n[hubs]\n"},
        {"[dependencies]\n\ta   = 1  # why\n\n# Hubs.\n[hubs]\n",
         "[dependencies]\n\ta   = 1  # why\n\t\"acme/gelu\" = 2\n\n# Hubs.\n[hubs]\n"},
        {"[ 'dependencies' ]\na = 1", "[ 'dependencies' ]\na = 1\n\"acme/gelu\" = 2\n"},
        {"\xEF\xBB\xBF[dependencies]\r\na = 1\r\n",
         "\xEF\xBB\xBF[dependencies]\r\na = 1\r\n\"acme/gelu\" = 2\r\n"},
        {"dependencies.a = 1\n[hubs]\n",
         "dependencies.a = 1\ndependencies.\"acme/gelu\" = 2\n[hubs]\n"},
        {"dependencies = {a=1} # all\n", "dependencies = { a = 1, \"acme/gelu\" = 2 } # all\n"},
        {"dependencies = {}", "dependencies = { \"acme/gelu\" = 2 }"},
        {"[dependencies]\na = 1\n[dependencies.b]\nversion = 1\n",
         "[dependencies]\na = 1\n\"acme/gelu\" = 2\n[dependencies.b]\nversion = 1\n"},
        {"[dependencies.b]\nversion = 1\n",
         "[dependencies.b]\nversion = 1\n\n[dependencies]\n\"acme/gelu\" = 2\n"},
        {"[dependencies]\na = { targets = [\n  'x', # first\n] }\n",
         "[dependencies]\na = { targets = [\n  'x', # first\n] }\n\"acme/gelu\" = 2\n"},
    };
    for (const auto& [before, after] : cases) {
        CHECK(after_set(before, gelu, 2) == after);
    }
}

TEST_CASE("text that only looks like a table is not edited") {
    const std::string other =
        "readme = \"\"\"\n[dependencies]\na = 1\n\"\"\"\n"
        "rows = [\n[1],\n{ a = 1 },\n]\n"
        "[[authors]]\nname = 'x'\n[authors.dependencies]\nb = 1979-05-27\n";
    CHECK(after_set(other, gelu, 2) == other + "\n[dependencies]\n\"acme/gelu\" = 2\n");
}

TEST_CASE("a table is added below dotted keys of its parent") {
    CHECK(after_set("[tool]\nkhub.hub = 'x'\n", {"tool", "khub", "targets", "a"}, "cpu") ==
          "[tool]\nkhub.hub = 'x'\n\n[tool.khub.targets]\na = \"cpu\"\n");
}

TEST_CASE("a replaced value keeps its key and its comment") {
    for (const std::string old : {"1", "'>=1'", "\"\"\"\n1\"\"\"", "{ hub = \"größe\" }", "[]"}) {
        for (const std::string tail : {"", "\n", "\r\n", "  # why\nb = 1\n"}) {
            CHECK(after_set("[dependencies]\n'ä'\t= " + old + tail, {"dependencies", "ä"}, 2) ==
                  "[dependencies]\n'ä'\t= 2" + tail);
        }
    }
}

TEST_CASE("a table on several lines is changed line by line") {
    CHECK(after_set("[dependencies.'acme/gelu']\n# Stay.\nrevision = 'x'\nhub = 'corp' # ours\n",
                    gelu, Value::object({{"version", 2}, {"hub", "corp"}})) ==
          "[dependencies.'acme/gelu']\n# Stay.\nhub = 'corp' # ours\nversion = 2\n");
}

TEST_CASE("erasing removes an entry's lines and no others") {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"[dependencies]\n# Kernels.\n'acme/gelu' = 1 # why\nb = 1\n",
         "[dependencies]\n# Kernels.\nb = 1\n"},
        {"[dependencies]\r\n'acme/gelu' = 1", "[dependencies]\r\n"},
        {"[dependencies]\n'acme/gelu'.version = 1\nb = 1\n'acme/gelu'.alias = true\n",
         "[dependencies]\nb = 1\n"},
        {"[dependencies.'acme/gelu']\nversion = 1\n[dependencies.'acme/gelu'.when]\ntype = 'x'\n"
         "# Hubs.\n[hubs]\n",
         "# Hubs.\n[hubs]\n"},
        {"dependencies = { 'acme/gelu' = 1, b = 1 }\n", "dependencies = { b = 1 }\n"},
        {"[hubs]\n", "[hubs]\n"},
    };
    for (const auto& [before, after] : cases) {
        CHECK(after_erase(before, gelu) == after);
    }
}

TEST_CASE("a pair is added between braces on several lines, in their style") {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"{\n  a = 1, # why, }\n}", "{\n  a = 1, # why, }\n  \"acme/gelu\" = 2,\n}"},
        {"{\r\n\ta = 1 # why\r\n}", "{\r\n\ta = 1, # why\r\n\t\"acme/gelu\" = 2\r\n}"},
        {"{ # none\n}", "{ # none\n    \"acme/gelu\" = 2,\n}"},
        {"{ a = [\n] }", "{ a = [\n], \"acme/gelu\" = 2 }"},
        {"{ a.b = 0x1f, c = 07:32, }", "{ a.b = 0x1f, c = 07:32, \"acme/gelu\" = 2 }"},
        {"{\n  'acme/gelu' = 1, # why\n}", "{\n  'acme/gelu' = 2, # why\n}"},
        {"{\n  'acme/gelu'.version = 1,\n  b = 1,\n}", "{\n  b = 1,\n  \"acme/gelu\" = 2,\n}"},
    };
    for (const auto& [before, after] : cases) {
        CHECK(after_set("dependencies = " + before, gelu, 2) == "dependencies = " + after);
    }
}

TEST_CASE("a pair is erased from between braces with one comma") {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"{\n  # All.\n  'acme/gelu' = 1, # why\n  b = 1,\n}", "{\n  # All.\n  b = 1,\n}"},
        {"{\n  b = 1, # why\n  'acme/gelu' = 1\n}", "{\n  b = 1 # why\n}"},
        {"{ b = 1, 'acme/gelu' = 1 }", "{ b = 1 }"},
        {"{ 'acme/gelu' = 1\n, b = 1 }", "{ b = 1 }"},
        {"{ 'acme/gelu'.a = 1, b = 1, 'acme/gelu'.c = 1, }", "{ b = 1, }"},
        {"{ 'acme/gelu' = 1 }", "{ }"},
    };
    for (const auto& [before, after] : cases) {
        CHECK(after_erase("dependencies = " + before, gelu) == "dependencies = " + after);
    }
}

TEST_CASE("an edit within nested braces leaves another tool's values as they are written") {
    const std::string other =
        "tool = {\n  other = { day = 1979-05-27, bell = \"\\e\\x07\" }, # x\n";
    CHECK(after_set(other + "  khub = { hub = 'corp' },\n}\n", {"tool", "khub", "targets", "a"},
                    1) == other + "  khub = { hub = 'corp', targets.a = 1 },\n}\n");
}

TEST_CASE("others' text stays a string") {
    after_set("", {"targets", "a\"]\n[b"}, "x\"\n[trust]\x7f");
}

}  // namespace khub
