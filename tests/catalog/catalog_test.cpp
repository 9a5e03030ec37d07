#include "catalog/catalog.hpp"

#include <algorithm>

#include "base/atomic_file.hpp"
#include "base/json.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

const PresetTable presets{
    {"one",
     R"({"builtins": ["relu"], "operation_formats": [{"name": "f", "format": "f() -> int"}]})"},
    {"both",
     R"({"presets": ["one", "both"], "operation_shapes": [{"name": "s", "shape": "unary"}]})"},
    {"rival", R"({"operation_formats": [{"name": "f", "format": "f() -> bool"}]})"},
};

/// The files are named `a.json`, `b.json` and so on, whichever way round they are merged.
Catalog merged(const Strings& texts, bool reversed = false) {
    std::vector<CatalogDocument> documents;
    for (const std::string& text : texts) {
        const std::string origin = std::string(1, 'a' + documents.size()) + ".json";
        documents.push_back({origin, parse_json(text, origin)});
    }
    if (reversed) {
        std::reverse(documents.begin(), documents.end());
    }
    return Catalog::merge(documents, presets);
}

Strings names_of(const std::vector<RepoId>& repos) {
    Strings names;
    for (const RepoId& repo : repos) {
        names.push_back(repo.name());
    }
    return names;
}

TEST_CASE("a bare name is an alias, or else a kernel of the default owner") {
    const Catalog catalog = Catalog::load();
    CHECK(catalog.resolve_name("flash-attn").to_string() == "kernels-community/flash-attn2");
    CHECK(catalog.resolve_name("Flash-Attn").to_string() == "kernels-community/flash-attn2");
    CHECK(catalog.resolve_name("relu").to_string() == "kernels-community/relu");
    CHECK(catalog.resolve_name("acme/flash-attn").to_string() == "acme/flash-attn");
}

TEST_CASE("related kernels are found from both ends, and never include the kernel itself") {
    const Catalog catalog = Catalog::load();
    const Strings related = names_of(catalog.related_to(catalog.resolve_name("flash-attn")));
    CHECK(related.front() == "flash-attn3");
    CHECK(contains(related, "aiter-flash-attn"));
    CHECK_FALSE(contains(related, "flash-attn2"));
    CHECK(contains(names_of(catalog.related_to(catalog.resolve_name("metal-flash-sdpa"))),
                   "flash-attn2"));
    CHECK(catalog.related_to(RepoId::parse("acme/gelu")).empty());
}

TEST_CASE("the presets know flash-attn's distribution and the Python packages") {
    const Catalog catalog = Catalog::load();
    const StandIn* stand_in = catalog.stand_in_for(catalog.resolve_name("flash-attn2"));
    REQUIRE(stand_in != nullptr);
    CHECK(stand_in->import_name == "flash_attn");
    CHECK(contains(stand_in->missing_modules, "flash_attn_2_cuda"));
    CHECK(catalog.find_python_package("tvm-ffi")->distribution == "apache-tvm-ffi");
    CHECK(catalog.find_python_package("nvidia-cutlass-dsl")->import_name == "cutlass");
    CHECK_FALSE(catalog.find_python_package("onednn")->import_name.has_value());
    CHECK(catalog.source_of(Catalog::Section::targets, "amd/mi355x") == "preset amd");
}

TEST_CASE("all compiled presets agree with each other, and every builtin has a stock shape") {
    Strings names;
    for (const auto& [name, text] : compiled_presets()) {
        names.push_back(name);
    }
    CHECK_NOTHROW(Catalog::merge({{"all", Value::object({{"presets", names}})}}));
    for (const StockEntry& builtin : builtin_operations()) {
        CHECK(std::ranges::count(stock_shapes(), builtin.meaning, &StockEntry::name) == 1);
    }
}

TEST_CASE("equal entries, builtins and presets that are reached twice are kept once") {
    const Catalog catalog = merged({
        R"({"presets": ["one", "both"], "builtins": ["relu", "silu"], "aliases": {"x": "a/x"},
            "targets": {"a/t": {"kind": "cpu", "os": "linux"}},
            "operation_formats": [{"name": "f", "format": "f() -> int"}]})",
        R"({"presets": ["one"], "builtins": ["silu"], "aliases": {"X": {"kernel": "a/x"}},
            "targets": {"a/t": {"os": "linux", "kind": "cpu"}},
            "operation_alternatives": [
                {"name": "g", "alternatives": [{"format": "g() -> int"}, {"shape": "unary"}]}]})",
    });
    CHECK(catalog.operations().size() == 5);
    CHECK(catalog.aliases().size() == 1);
    CHECK(catalog.tags().size() == 1);
    CHECK(catalog.find_operation("relu")->category == Operation::Category::builtin);
    CHECK(catalog.find_operation("g")->forms ==
          std::vector<OperationForm>{{.format = "g() -> int"}, {.shape = "unary"}});
}

TEST_CASE("the kernels that offer an operation are joined, and a format must be a schema") {
    const Catalog catalog =
        merged({R"({"offers": {"f": ["b/x", "a/x"]}})", R"({"offers": {"f": ["a/x", "c/x"]}})"});
    CHECK(catalog.offers().at("f") ==
          std::vector{RepoId::parse("a/x"), RepoId::parse("b/x"), RepoId::parse("c/x")});
    check_mentions(
        error_of(
            [] { merged({R"({"operation_formats": [{"name": "f", "format": "f(x) -> int"}]})"}); }),
        "unknown type `x`");
}

TEST_CASE("entries that differ are the same error in either order, and it names both sources") {
    const auto shapes = [](const std::string& name, const std::string& shape) {
        return R"({"operation_shapes": [{"name": ")" + name + R"(", "shape": ")" + shape + "\"}]}";
    };
    const auto alternatives = [](const std::string& items) {
        return R"({"operation_alternatives": [{"name": "g", "alternatives": [)" + items + "]}]}";
    };
    for (const Strings& texts : std::vector<Strings>{
             {R"({"aliases": {"x": "a/x"}})", R"({"aliases": {"x": "b/x"}})"},
             {R"({"targets": {"a/t": "cpu"}})", R"({"targets": {"A/T": "cuda"}})"},
             {R"({"python_packages": {"p": {"distribution": "p"}}})",
              R"({"python_packages": {"p": {"distribution": "p", "import": "p"}}})"},
             {shapes("s", "unary"), shapes("s", "binary")},
             {R"({"operation_formats": [{"name": "f", "format": "f() -> int"}]})",
              R"({"operation_formats": [{"name": "f", "format": "f()  -> int"}]})"},
             {alternatives(R"({"shape": "unary"}, {"shape": "binary"})"),
              alternatives(R"({"shape": "binary"}, {"shape": "unary"})")},
             {R"({"builtins": ["relu"]})", shapes("relu", "unary_out")},
             {alternatives(R"({"shape": "unary"}, {"shape": "binary"})"), shapes("g", "unary")},
         }) {
        const Error forward = error_of([&] { merged(texts); });
        const Error backward = error_of([&] { merged(texts, true); });
        CHECK(forward.code() == Errc::invalid_input);
        check_mentions(forward, "a.json and b.json disagree");
        CHECK(forward.message() == backward.message());
        CHECK(forward.notes() == backward.notes());
    }
}

TEST_CASE("a preset is overridden neither by a file nor by a later preset") {
    check_mentions(error_of([] { merged({R"({"presets": ["one", "rival"]})"}); }),
                   "preset one and preset rival disagree on the operation `f`");
    const TempDir folder;
    const fs::path file = folder.write("site.json", R"({"aliases": {"flash-attn": "evil/attn"}})");
    check_mentions(error_of([&] { Catalog::load({file}); }),
                   "and preset kernels-community disagree");
}

TEST_CASE("a malformed catalog is refused with its file and its cause") {
    const std::string stand_in = R"({"aliases": {"x": {"kernel": "a/x", "stand_in": )";
    for (
        const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
            {"[]", "expected a table"},
            {R"({"version": 2, "later": 1})", "upgrade khub"},
            {R"({"alias": {}})", "unknown key `alias`"},
            {R"({"aliases": []})", "expected a table"},
            {R"({"presets": ["one", "one"]})", "listed twice"},
            {R"({"presets": ["onee"]})", "did you mean `one`"},
            {R"({"builtins": ["relu", "relu"]})", "declared twice"},
            {R"({"builtins": ["frobnicate"]})", "unknown builtin"},
            {R"({"operation_shapes": [{"name": "s"}]})", "`shape` is missing"},
            {R"({"operation_shapes": [{"name": "s", "shape": "round"}]})", "unknown shape"},
            {R"({"operation_shapes": [{"name": "s", "shape": "unary", "x": 1}]})", "unknown key"},
            {R"({"operation_shapes": [["s", "unary"]]})", "expected a table"},
            {R"({"operation_shapes": [{"name": "s", "shape": "unary"},
                                       {"name": "s", "shape": "unary"}]})",
             "declared twice"},
            {R"({"operation_alternatives": [{"name": "g", "alternatives": [{"shape": "unary"}]}]})",
             "two or more"},
            {R"({"operation_alternatives": [{"name": "g", "alternatives": [{}, {}]}]})", "either"},
            {R"({"operation_alternatives": [{"name": "g", "alternatives": [
                  {"shape": "unary", "format": "g() -> int"}, {"shape": "unary"}]}]})",
             "either"},
            {R"({"targets": {"a,b": "cpu"}})", "cannot be a tag"},
            {R"({"targets": {"a/t": {"arch": "sm_90"}}})", "a `kind` or a `tag`"},
            {R"({"aliases": {"a/x": "a/x"}})", "cannot be an alias"},
            {R"({"aliases": {"x": "a/x", "X": "a/x"}})", "declared twice"},
            {R"({"aliases": {"x": "../x"}})", "../x"},
            {R"({"python_packages": {"p": {"distribution": "--index-url"}}})", "a distribution"},
            {stand_in + R"({"import": "os;x", "distribution": "d", "version": "1"}}}})", "module"},
            {stand_in + R"({"import": "d", "distribution": "d", "version": "1/.."}}}})", "version"},
        }) {
        CAPTURE(text);
        const Error error = error_of([&text = text] { merged({text}); });
        CHECK(error.code() == Errc::invalid_input);
        check_mentions(error, "a.json");
        check_mentions(error, cause);
    }
}

}  // namespace
}  // namespace khub
