#include "author/build/kernel_source.hpp"

#include <fmt/format.h>

#include "base/toml.hpp"
#include "target/predicate.hpp"

namespace khub {
namespace {

std::string origin_of(const fs::path& folder, std::string_view file) {
    return (folder / file).lexically_normal().string();
}

void find_missing(const fs::path& folder, const Value& table, Strings& messages) {
    for (const Value& file : table.items_or_empty("src")) {
        if (!path_exists(folder / file.as_string())) {
            messages.push_back(
                file.error(fmt::format("`{}` does not exist", file.as_string())).message());
        }
    }
    for (const Value& include : table.items_or_empty("include")) {
        if (!is_folder(folder / include.as_string())) {
            messages.push_back(
                include.error(fmt::format("there is no folder `{}`", include.as_string()))
                    .message());
        }
    }
}

}  // namespace

std::optional<KernelSource> KernelSource::find(const fs::path& folder) {
    const auto text = read_file_if_exists(folder / manifest_file, max_manifest_bytes);
    if (!text) {
        return std::nullopt;
    }
    KernelSource source;
    source.folder = folder;
    source.manifest = Manifest::parse(*text, origin_of(folder, manifest_file), &source.warnings);
    if (const auto own = read_file_if_exists(folder / "khub.toml", max_manifest_bytes)) {
        source.package = PackageTable::parse(*own, origin_of(folder, "khub.toml"));
        if (!source.package.predicate.is_null()) {
            Predicate::parse(source.package.predicate);  // Only for its errors.
        }
    }
    return source;
}

KernelSource KernelSource::load(const fs::path& folder) {
    auto source = is_folder(folder) ? find(folder) : std::nullopt;
    if (!source) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is not a folder with a {}", folder.string(), manifest_file))
            .with_hint("name a kernel's folder, or start one with `khub new NAME`");
    }
    return std::move(*source);
}

fs::path KernelSource::python_package() const {
    return fs::path(manifest.framework.python_folder()) / python_name(manifest.name);
}

Strings KernelSource::missing_files() const {
    // The model keeps no positions, so they come from the document.
    const std::string origin = origin_of(folder, manifest_file);
    const Value document = parse_toml(read_file(folder / manifest_file), origin);
    Strings messages;
    if (const Value* table = document.find(manifest.framework.table_name())) {
        find_missing(folder, *table, messages);
    }
    for (const Value& table : document.members_or_empty("kernel")) {
        find_missing(folder, table, messages);
    }
    return messages;
}

}  // namespace khub
