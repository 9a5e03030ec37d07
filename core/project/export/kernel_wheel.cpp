#include "project/export/kernel_wheel.hpp"

#include <span>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "environment/import_path.hpp"
#include "environment/link_record.hpp"
#include "environment/package_folder.hpp"
#include "environment/site_package.hpp"
#include "project/export/wheel_tags.hpp"
#include "store/bundle_archive.hpp"

namespace khub {

std::span<const EmbeddedFile> python_wheel_files();

namespace {

/// A zip file whose last member is a `RECORD` of its contents.
class WheelArchive {
public:
    explicit WheelArchive(const fs::path& file) : zip_(file, ArchiveWriter::Format::zip) {}

    void add_text(const std::string& name, std::string_view text) {
        zip_.add_bytes(name, text);
        list(name, sha256_hex(text), text.size());
    }

    void add_file(const std::string& name, const fs::path& source) {
        list(name, zip_.add_file(name, source), fs::file_size(source));
    }

    void finish(const std::string& record_name) {
        zip_.add_bytes(record_name, record_ + record_name + ",,\n");
        zip_.commit();
    }

private:
    void list(const std::string& name, const std::string& sha256, std::uint64_t size) {
        std::string hash = to_base64(from_hex(sha256).value());
        hash = replace_all(replace_all(replace_all(hash, "+", "-"), "/", "_"), "=", "");
        record_ += fmt::format("{},sha256={},{}\n", csv_field(name), hash, size);
    }

    ArchiveWriter zip_;
    std::string record_;
};

Metadata metadata_of(const LinkedBuild& build) {
    const auto text = read_file_if_exists(build.folder / metadata_file, max_metadata_bytes);
    return text ? Metadata::parse(*text, metadata_file) : Metadata();
}

/// The link with each build's cache folder replaced by its folder inside the package.
Link inside_wheel(Link link) {
    std::map<fs::path, fs::path> places;
    for (const LinkedBuild* build : builds_of(link)) {
        require_safe_relative_path(build->variant, build->repo.to_string());
        const std::string release = build->repo.to_string() + build->commit;
        places[build->folder] = fs::path("builds") / quick_hash_hex(release) / build->variant;
    }
    const auto move_in = [&places](LinkedBuild& build) {
        build.folder = places.at(build.folder);
        for (LinkedBuild::Dependency& dependency : build.depends) {
            dependency.folder = places.at(dependency.folder);
        }
    };
    move_in(link.build);
    std::ranges::for_each(link.dependencies, move_in);
    return link;
}

Value describe_choice(const Link& placed, const std::string& file_name) {
    Value choice = describe_for_loader(nullptr, placed);
    std::vector<Value> builds = choice.at("builds").items();
    for (Value& build : builds) {
        build.set("framework", describe_framework_need(build.at("variant").as_string()));
    }
    return choice.set("builds", Value::array(std::move(builds)))
        .set("repair", Strings{"pip", "install", "--force-reinstall", "--no-deps", file_name});
}

/// A wheel cannot hold a symlink, so type checkers get copies of the kernel's Python files.
void add_stubs(WheelArchive& archive, const std::string& module, const LinkedBuild& build) {
    std::map<std::string, std::string> sources = read_zipped_sources(build.folder);
    const auto below =
        sources.empty() ? find_package_folder(list_files(build.folder), {module}) : std::nullopt;
    for (const std::string& path : below ? list_files(build.folder / *below) : Strings()) {
        if (path.ends_with(".py") || path.ends_with(".pyi")) {
            sources[path] = read_file(build.folder / *below / path);
        }
    }
    for (const auto& [path, text] : sources) {
        archive.add_text(fs::path(stubs_folder_name(module)) / path, text);
    }
    for (const auto& [name, text] : typed_package_files(sources["__init__.py"])) {
        archive.add_text(fs::path(module) / name, text);
    }
}

bool is_needed_by_all(const KernelWheel& wheel, const std::string& package) {
    return std::ranges::all_of(wheel.choices, [&](const Link& choice) {
        return std::ranges::any_of(builds_of(choice), [&](const LinkedBuild* build) {
            return contains(metadata_of(*build).needs.python_depends, package);
        });
    });
}

Strings requirements_of(const KernelWheel& wheel, const Catalog& catalog, Reporter& reporter) {
    Strings own_variants;
    Strings packages;
    for (const Link& choice : wheel.choices) {
        own_variants.push_back(choice.build.variant);
        for (const LinkedBuild* build : builds_of(choice)) {
            // If the wheel has a single build, the framework requirements of its dependencies apply
            // too.
            for (const std::string& requirement :
                 wheel.choices.size() == 1 ? framework_requirements({build->variant}) : Strings()) {
                add_unique(packages, requirement);
            }
            for (const std::string& name : metadata_of(*build).needs.python_depends) {
                const PythonPackage* known = catalog.find_python_package(name);
                if (known != nullptr && !is_needed_by_all(wheel, name)) {
                    reporter.warning(
                        fmt::format("only some builds need `{}`, so the wheel does not require it",
                                    known->distribution));
                } else if (known != nullptr) {
                    add_unique(packages, known->distribution);
                } else {
                    reporter.warning(fmt::format(
                        "`{}` needs `{}`, which the catalog does not know, so its wheel does not "
                        "require it",
                        build->repo.to_string(), name));
                }
            }
        }
    }
    Strings requirements = framework_requirements(own_variants);
    for (const std::string& package : packages) {
        const auto is_narrower = [&](const std::string& other) {
            return other == package || other.starts_with(package + "=") ||
                   other.starts_with(package + ">");
        };
        if (std::ranges::none_of(requirements, is_narrower)) {
            requirements.push_back(package);
        }
    }
    return requirements;
}

std::string metadata_text(const KernelWheel& wheel, const WheelTags& tags,
                          const Strings& requirements) {
    const LinkedBuild& build = wheel.choices.front().build;
    std::string text = fmt::format(
        "Metadata-Version: 2.1\nName: {}\nVersion: {}\nSummary: The kernel {}\n"
        "Requires-Python: >={}\n",
        wheel.distribution, wheel.version, build.repo.name(), tags.oldest_python.to_string());
    if (const auto license = metadata_of(build).license) {
        text += fmt::format("License: {}\n", join(split(printable(*license), '\n'), " "));
    }
    for (const std::string& requirement : requirements) {
        text += fmt::format("Requires-Dist: {}\n", requirement);
    }
    return text;
}

}  // namespace

fs::path KernelWheel::write(const fs::path& folder, const Catalog& catalog,
                            Reporter& reporter) const {
    if (!is_importable_name(module)) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` cannot be a wheel, since `import {}` could not give it",
                                choices.front().build.repo.to_string(), module));
    }
    std::vector<const LinkedBuild*> builds;
    for (const Link& choice : choices) {
        std::ranges::copy(builds_of(choice), std::back_inserter(builds));
    }
    const WheelTags tags = wheel_tags_of(builds);
    const std::string stem = fmt::format("{}-{}", replace_all(distribution, "-", "_"), version);
    fs::path file = folder / fmt::format("{}-{}.whl", stem, tags.tag);
    const fs::path package = module;
    WheelArchive archive(file);
    for (const EmbeddedFile& source : python_wheel_files()) {
        archive.add_text(contains(source.name, "/stubs/")
                             ? package / "__init__.py"
                             : package / "_loader" / fs::path(source.name).filename(),
                         source.content);
    }
    Value kernels = Value::array();
    std::set<fs::path> added;
    for (const Link& choice : choices) {
        const Link placed = inside_wheel(choice);
        kernels.push_back(describe_choice(placed, file.filename()));
        for (std::size_t at = 0; const LinkedBuild* build : builds_of(choice)) {
            const fs::path place = package / builds_of(placed)[at++]->folder;
            for (const std::string& path :
                 added.insert(place).second ? list_files(build->folder) : Strings()) {
                if (!is_bytecode(path)) {
                    archive.add_file(place / path, build->folder / path);
                }
            }
        }
        if (const std::string name = loaded_name(placed.build, choice.build.folder);
            !name.empty() && added.insert(name).second) {
            archive.add_text(name + ".py", finder_module_text(module));
        }
    }
    archive.add_text(
        package / "builds.json",
        to_pretty_json(Value::object({{"format", link_format}, {"kernels", kernels}})));
    add_stubs(archive, module, choices.front().build);
    const fs::path info = stem + ".dist-info";
    archive.add_text(info / "METADATA",
                     metadata_text(*this, tags, requirements_of(*this, catalog, reporter)));
    archive.add_text(info / "WHEEL", fmt::format("Wheel-Version: 1.0\nGenerator: khub\n"
                                                 "Root-Is-Purelib: {}\nTag: {}\n",
                                                 tags.is_pure, tags.tag));
    archive.finish(info / "RECORD");
    return file;
}

}  // namespace khub
