// What fits on one line.

#include <fmt/format.h>

#include "format/schema.hpp"
#include "format/variant.hpp"
#include "http/message.hpp"
#include "http/url.hpp"
#include "round_trips/generators.hpp"

namespace khub {
namespace {

VariantName any_variant() {
    VariantName name{.backend = any_of({"cpu", "cuda", "rocm", "xpu", "metal", "acme"})};
    if (any_flag()) {
        return name;
    }
    name.framework = std::array{Framework::torch, Framework::torch_stable_abi,
                                Framework::tvm_ffi}[any_number(0, 2)];
    name.framework_version = any_version();
    if (name.framework == Framework::torch) {
        name.cxx11_abi = maybe(any_flag);
    }
    if (name.backend != "cpu" && name.backend != "metal") {
        name.toolkit = Version{any_number(1, 20), any_number(0, 9)};
    }
    name.python = maybe([] { return Version{3, any_number(9, 20)}; });
    name.abi3t = name.python >= Version{3, 15} && any_flag();
    name.machine = any_of({"x86_64", "aarch64"});
    name.os = any_of({"linux", "darwin"});
    return name;
}

std::string any_type() {
    return any_of({"Tensor", "Tensor(a!)", "Tensor!", "int", "SymInt", "float", "str", "ScalarType",
                   "(int, Tensor)", "Dict(str, int)"}) +
           any_of({"", "?", "[]", "[2]", "?[]", "[]?"});
}

std::string any_parameter() {
    return any_flag() ? any_type() + " x"
                      : any_of({"int n=-1", "float e=0.5", "bool b=True", "Tensor? t=None",
                                "int[] k=[1, 2]", R"(str s="a\"\\\n")", "int r=Mean"});
}

TEST_CASE("a version survives printing") {
    CHECK(always([] {
        const Version version{any_number(0, 999'999'999), any_number(0, 99), any_number(0, 1)};
        return Version::parse(shown(version.to_string())).to_string() == version.to_string();
    }));
}

TEST_CASE("a spec survives printing") {
    CHECK(always([] {
        const Requirement wanted =
            any_flag() ? any_kernel_dependency() : Requirement{any_repo(), any_range()};
        const Spec spec = Spec::parse(shown(wanted.to_string()));
        return Requirement{RepoId::parse(spec.name), spec.versions, spec.revision} == wanted;
    }));
}

TEST_CASE("any variant's name survives printing") {
    CHECK(always([] {
        const VariantName name = any_variant();
        return VariantName::parse(shown(name.to_string())) == name;
    }));
}

TEST_CASE("a schema is printed as it was written") {
    CHECK(always([] {
        Strings parameters = some([] { return any_type() + " x"; });
        if (const Strings keywords = some(any_parameter); !keywords.empty()) {
            parameters.push_back("*, " + join(keywords, ", "));
        }
        const std::string text = fmt::format("{}({}) -> ({}, Tensor)", any_of({"f", "add.out"}),
                                             join(parameters, ", "), any_type());
        return shown(Schema::parse(shown(text)).to_string()) == text;
    }));
}

TEST_CASE("a URL survives printing") {
    CHECK(always([] {
        const Url url = Url::parse(fmt::format(
            "{}://{}{}/{}{}", any_of({"http", "HTTPS"}), any_of({"Hub.test", "127.0.0.1", "[::1]"}),
            any_of({"", ":80", ":443", ":8080"}), any_path(), any_of({"", "?a=b c&d=%2F"})));
        const Url again = Url::parse(shown(url.to_string()));
        return again.to_string() == url.to_string() && again.origin() == url.origin() &&
               again.path() == url.path();
    }));
}

TEST_CASE("a range within a file is served as it was asked for") {
    CHECK(always([] {
        const std::uint64_t offset = any_number(0, 1 << 30);
        const std::uint64_t length = any_number(1, 1 << 30);
        const std::string header = fmt::format("bytes={}-{}", offset, offset + length - 1);
        return registry::read_range(shown(header), offset + length + any_number(0, 9)) ==
               registry::RangeAnswer{206, {offset, length}};
    }));
}

}  // namespace
}  // namespace khub
