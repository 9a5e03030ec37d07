// The files that users write, or keep in version control.

#include <fmt/format.h>

#include "base/json.hpp"
#include "base/toml.hpp"
#include "catalog/catalog_file.hpp"
#include "format/kernels_lock.hpp"
#include "format/lock.hpp"
#include "format/manifest.hpp"
#include "format/toml_editor.hpp"
#include "round_trips/generators.hpp"

namespace khub {
namespace {

/// Each kernel depends on the one before it, and the project on the last.
Lock any_lock() {
    Lock lock;
    for (int index = 0, count = any_number(1, 3); index < count; ++index) {
        const int version = any_number(0, 99);
        Release release{RepoId::parse(fmt::format("acme/k{}", index)),
                        version,
                        branch_of_version(version),
                        any_hex(40),
                        {any_build()}};
        if (any_flag()) {
            release.version.reset();
            release.revision = any_name();
        }
        if (index > 0) {
            const Release& needed = lock.kernels.back().release;
            release.builds[0].needs.kernel_depends = {{needed.repo, {}, needed.revision}};
        }
        lock.kernels.push_back({release, some([] { return std::string("acme/former@1"); })});
    }
    lock.targets = {
        {"h100", any_flag() ? Value(any_text()) : Value::object({{"tag", any_text()}})}};
    lock.requests = {{any_request(), lock.kernels.back().release.to_string()}};
    return lock;
}

KernelTable any_kernel_table() {
    KernelTable kernel{.name = any_text(),
                       .backend = any_of({"cpu", "cuda", "rocm", "xpu", "metal"}),
                       .depends = some(any_text),
                       .src = some(any_path),
                       .include = some(any_path),
                       .cxx_flags = some(any_text)};
    if (kernel.backend == "cuda" || kernel.backend == "rocm") {
        kernel.device_flags = some(any_text);
        kernel.archs = maybe([] { return some(any_text); });
    }
    if (kernel.backend == "cuda") {
        kernel.toolkit_minver = maybe(any_version);
    }
    return kernel;
}

Manifest any_manifest() {
    using Kind = FrameworkTable::Kind;
    Manifest manifest{.edition = any_number(3, newest_manifest_edition),
                      .name = any_name(),
                      .version = any_number(0, 99),
                      .backends = {"cpu", "cuda"},
                      .repo = maybe(any_repo),
                      .branch = maybe(any_name),
                      .python_depends = some(any_text)};
    // With a licence, a file of edition 3 is one of edition 4 too.
    if (manifest.edition >= 4) {
        manifest.license = any_text();
        manifest.source = maybe([] { return "https://example.org/" + any_name(); });
    }
    if (manifest.edition >= 5) {
        manifest.kernel_depends = some(any_kernel_dependency);
    }
    if (any_flag()) {
        manifest.backend_tables["cuda"] = {{any_version(), std::nullopt}, some(any_text)};
    }
    FrameworkTable& framework = manifest.framework;
    framework.kind = std::array{Kind::torch, Kind::tvm_ffi, Kind::torch_noarch}[any_number(0, 2)];
    if (framework.is_compiled()) {
        framework.src = some(any_path);
        framework.pyext = maybe([] { return some(any_text); });
        manifest.kernels = some(any_kernel_table);
    }
    for (std::size_t index = 0; index < manifest.kernels.size(); ++index) {
        manifest.kernels[index].name += std::to_string(index);
    }
    return manifest;
}

TEST_CASE("a lock survives writing") {
    CHECK(always([] {
        const Lock lock = any_lock();
        const Lock again = Lock::parse(shown(lock.to_text()), "khub.lock");
        const auto same = [](const LockedKernel& one, const LockedKernel& other) {
            return one.release == other.release && one.redirected_from == other.redirected_from;
        };
        return std::ranges::equal(again.kernels, lock.kernels, same) &&
               again.targets.at(0).spec == lock.targets[0].spec &&
               again.requests.at(0).request.same_as(lock.requests[0].request) &&
               again.requests[0].kernel == lock.requests[0].kernel;
    }));
}

TEST_CASE("both forms of `kernels.lock` survive writing") {
    CHECK(always([] {
        using Form = KernelsLock::Form;
        const auto lock = KernelsLock::from(any_lock(), any_flag() ? Form::current : Form::legacy);
        const KernelsLock again = KernelsLock::parse(shown(lock.to_text()), "kernels.lock");
        return again.form == lock.form && again.pins == lock.pins;
    }));
}

TEST_CASE("a manifest of any edition survives writing") {
    CHECK(always([] {
        const Manifest manifest = any_manifest();
        return Manifest::parse(shown(write_toml(manifest.to_value())), "x") == manifest;
    }));
}

TEST_CASE("a dependency survives being added to a project, which its removal restores") {
    CHECK(always([] {
        const ProjectDependency dependency{any_request(), maybe(any_text), any_flag()};
        const std::string before =
            replace_all("[dependencies] # Ours.\nrelu = 1\n\n[targets]\nh100 = 'nvidia/h100'\n",
                        "\n", any_of({"\n", "\r\n"}));
        TomlEditor editor(before, "khub.toml");
        editor.set({"dependencies", dependency.name}, write_dependency(dependency));
        const Value tables = parse_toml(shown(editor.text()), "khub.toml");
        const ProjectFile project = ProjectFile::read(&tables, nullptr);
        const ProjectDependency* again = project.find_dependency(dependency.name);
        editor.erase({"dependencies", dependency.name});
        return again != nullptr && again->same_as(dependency) && again->hub == dependency.hub &&
               again->alias == dependency.alias && editor.text() == before;
    }));
}

TEST_CASE("a catalog's entries survive writing") {
    CHECK(always([] {
        const auto module = [] { return python_name(any_name()); };
        const auto stand_in = [&] {
            return StandIn{module(), any_name(), any_version().to_string(), some(module)};
        };
        const Alias alias{any_name(), any_repo(), some(any_repo), maybe(stand_in)};
        const PythonPackage package{any_name(), any_name(), maybe(module), any_text()};
        const Operation operation{
            any_name(),
            Operation::Category::alternatives,
            {{.format = module() + "() -> ()"}, {.format = "f(int n) -> int"}}};
        const Value document = Value::object(
            {{"aliases", Value::object({{alias.name, entry_json(alias)}})},
             {"python_packages", Value::object({{package.name, entry_json(package)}})},
             {"operation_alternatives",
              Value::array({entry_json(operation).set("name", operation.name)})}});
        const CatalogFile again = CatalogFile::parse(parse_json(shown(to_json(document)), "x"));
        return again.aliases.at(alias.name) == alias &&
               again.python_packages.at(package.name) == package &&
               again.operations.at(operation.name) == operation;
    }));
}

}  // namespace
}  // namespace khub
