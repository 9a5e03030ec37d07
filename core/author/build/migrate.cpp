#include <fmt/format.h>

#include <algorithm>

#include "author/build/migrate.hpp"
#include "base/atomic_file.hpp"
#include "format/toml_editor.hpp"

namespace khub {
namespace {

constexpr int default_edition = 5;

Value document_of(const Manifest& manifest) {
    try {
        return manifest.to_value();
    } catch (const Error& error) {
        if (manifest.edition >= 4 && !manifest.license) {
            throw error.with_hint("name the kernel's licence, as in `--license Apache-2.0`");
        }
        throw;
    }
}

}  // namespace

Migration migrate_manifest(const KernelSource& source, const MigrationRequest& request,
                           Reporter& reporter) {
    Manifest manifest = source.manifest;
    manifest.edition = request.edition.value_or(std::max(manifest.edition, default_edition));
    if (request.license) {
        if (manifest.license && manifest.license != request.license) {
            throw Error(Errc::usage,
                        fmt::format("the manifest already has the licence `{}`", *manifest.license))
                .with_hint("leave out `--license`");
        }
        manifest.license = request.license;
    }

    // Through the real path, so that a manifest that is a symlink stays one.
    const fs::path path = fs::canonical(source.folder / manifest_file);
    const std::string before = read_file(path, max_manifest_bytes);
    if (manifest == source.manifest) {
        return {manifest.edition, false, before};
    }
    const Value document = document_of(manifest);
    TomlEditor editor(before, std::string(manifest_file));
    if (document == editor.document()) {
        return {manifest.edition, false, before};
    }

    const bool edited = editor.assign(document);
    const std::string text = edited ? editor.text() : write_toml(document);
    if (!request.dry_run) {
        const auto mode = static_cast<unsigned>(fs::status(path).permissions());
        if (!edited && contains(before, "#")) {
            const fs::path copy = path.string() + ".orig";
            replace_file(copy, before, mode);
            reporter.warning(
                fmt::format("the comments could not be carried over; the old file is kept as `{}`",
                            copy.string()));
        }
        replace_file(path, text, mode);
    }
    return {manifest.edition, true, text};
}

}  // namespace khub
