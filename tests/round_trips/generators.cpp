#include "round_trips/generators.hpp"

#include <fmt/format.h>
#include <rapidcheck.h>

#include "base/hash.hpp"

namespace khub {

bool always(const std::function<bool()>& property) {
    return rc::check([&] { return property(); });
}

std::string shown(std::string text) {
    RC_LOG() << text << '\n';
    return text;
}

int any_number(int low, int high) {
    // Without a fixed size, the first runs would all take `low`.
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

bool any_flag() {
    return any_number(0, 1) == 1;
}

std::string any_of(const Strings& choices) {
    return choices.at(any_number(0, static_cast<int>(choices.size()) - 1));
}

std::string any_bytes() {
    const auto bytes = *rc::gen::arbitrary<std::vector<char>>();
    return {bytes.begin(), bytes.end()};
}

std::string any_text() {
    const auto piece = [] {
        return any_of({"a", "B", "\"", "'", "\\", "\n", "\t", "\x1b", "\x7f", "é", "😀", " ", ".",
                       "#", " = ", "[", "}", std::string(1, '\0')});
    };
    return join(some(piece), "");
}

std::string any_hex(std::size_t digits) {
    return sha256_hex(std::to_string(any_number(0, 999))).substr(0, digits);
}

std::string any_name() {
    return fmt::format("{}{}", any_of({"gelu", "flash-attn", "x"}), any_number(0, 99));
}

std::string any_path() {
    const auto part = [] { return any_of({"a", "B c", "é", "\"", "#", "%20", " ", "a.b"}); };
    Strings parts = some(part);
    parts.push_back(part() + ".py");
    return join(parts, "/");
}

Version any_version() {
    return {any_number(1, 9), any_number(0, 30)};
}

RepoId any_repo() {
    return RepoId::parse(fmt::format("{}/{}", any_of({"acme", "Acme_2", "a.b"}), any_name()));
}

VersionRange any_range() {
    const Strings clauses = some([] {
        return fmt::format("{}{}", any_of({"==", "!=", ">=", ">", "<=", "<"}), any_number(0, 99));
    });
    return clauses.empty() ? VersionRange() : VersionRange::parse(join(clauses, ","));
}

Requirement any_kernel_dependency() {
    return any_flag() ? Requirement{any_repo(), VersionRange::exactly(any_number(0, 99))}
                      : Requirement{any_repo(), {}, any_of({"main", "refs/pr/1", "a\"b", "é"})};
}

Request any_request() {
    Request request{.name = any_flag() ? any_name() : to_lower(any_repo().to_string())};
    if (const int kind = any_number(0, 2); kind == 0) {
        request.versions = any_range();
    } else if (kind == 1) {
        request.revision = any_name();
    } else {
        request.tag_range = ">=" + any_version().to_string();
    }
    if (any_flag()) {
        request.targets = {"h100"};
    }
    if (any_flag()) {
        request.when = Value::object({{"type", "Kind"}, {"value", any_text()}});
    }
    return request;
}

Build any_build() {
    Build build{
        .variant = any_of({"torch-cpu", "torch213-cxx11-cu130-x86_64-linux",
                           "torch-2.13-cuda-13.0-cpython-3.12-abi3-x86_64-linux"}),
        .needs = {.archs = maybe([] { return some(any_text); }), .python_depends = some(any_text)},
        .files_hash = "sha256-" + any_hex(64),
        .size = std::uint64_t{1} << any_number(0, 62),
        .metadata_sha256 = any_flag() ? any_hex(64) : "",
        .signer = any_text()};
    for (const std::string& library : some(any_text)) {
        build.needs.floors[library] = any_version();
    }
    if (any_flag()) {
        build.needs.predicate = Value::object({{"type", "Feature"}, {"value", any_text()}});
    }
    return build;
}

}  // namespace khub
