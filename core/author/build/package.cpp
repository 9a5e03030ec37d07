#include "author/build/package.hpp"

#include <algorithm>
#include <span>

#include "author/build/source_record.hpp"
#include "base/atomic_file.hpp"
#include "base/process.hpp"
#include "trust/digest.hpp"

namespace khub {

std::span<const EmbeddedFile> build_templates();

std::string fill_in(std::string text, const TemplateValues& values) {
    for (const auto& [key, value] : values) {
        text = replace_all(text, fmt::format("@{}@", key), value);
    }
    return text;
}

std::string render_template(std::string_view name, const TemplateValues& values) {
    const std::string path = fmt::format("build/templates/{}.in", name);
    const auto file = std::ranges::find(build_templates(), path, &EmbeddedFile::name);
    return fill_in(std::string(file->content), values);
}

namespace {

using Kind = FrameworkTable::Kind;

void copy_into(const fs::path& from, const fs::path& to) {
    make_folders(to.parent_path());
    std::error_code error;
    if (!fs::copy_file(from, to, error)) {
        throw os_error("copy", from.string(), error.value());
    }
}

void zip_folder(const fs::path& folder, const fs::path& archive, const PythonEnvironment* python) {
    if (python == nullptr) {
        throw Error(Errc::failure, "`build-layout = \"zip\"` needs Python, and none was found");
    }
    const ProcessResult result = run_process(
        {.arguments = {python->interpreter().string(), "-I", "-c",
                       render_template("zip_package.py"), folder.string(), archive.string()}});
    if (!result.succeeded()) {
        throw Error(Errc::failure, "cannot zip the Python package: Python " + result.ending())
            .with_notes(split_lines(result.err));
    }
}

/// Publishing and signing add to the metadata, so only the id and the files are compared.
bool holds_build(const fs::path& folder, const Metadata& wanted) {
    try {
        const auto text = read_file_if_exists(folder / metadata_file);
        return text && Metadata::parse(*text, metadata_file).id == wanted.id &&
               digest_violations(*wanted.digest, folder).empty();
    } catch (const Error&) {
        return false;
    }
}

}  // namespace

fs::path make_work_folder(const KernelSource& source, const std::string& variant) {
    const fs::path root = source.folder / work_folder_name;
    make_folders(root / variant);
    replace_file(root / ".gitignore", "*\n");
    return root / variant;
}

VariantName python_variant(const Manifest& manifest, const std::string& backend) {
    const bool is_mlx = manifest.framework.kind == Kind::mlx_noarch;
    return {.framework = is_mlx ? Framework::mlx : Framework::torch, .backend = backend};
}

Package::Package(const KernelSource& source, std::string variant, const std::string& backend,
                 std::string_view code_identity, const Value& toolchain)
    : source_(source),
      variant_(std::move(variant)),
      python_files_(python_files(source)),
      sources_hash_(hash_of_sources(source)),
      metadata_(metadata_from_manifest(source.manifest, source.package, backend)) {
    metadata_.zipped = source.manifest.build_layout == "zip";
    // The `kernels` package refuses metadata without a licence. This is SPDX's word for an unstated
    // licence.
    metadata_.license = metadata_.license.value_or("NOASSERTION");
    if (!toolchain.is_null()) {
        const Value* present = metadata_.document.find("khub");
        Value ours = present != nullptr ? *present : Value::object();
        metadata_.document.set("khub", ours.set("toolchain", toolchain));
    }

    // A release's id uses the khub version in its toolchain record, so that a later khub can
    // reproduce the id.
    const std::string_view builder = toolchain.is_null() ? khub_version() : "";
    Hasher hasher(HashKind::sha256);
    hasher.update(
        fmt::format("{}\n{}\n{}\n{}\n", builder, variant_, metadata_.to_text(), code_identity));
    for (const std::string& path : python_files_) {
        hasher.update(path).update(
            Hasher(HashKind::sha256)
                .update_from_file(source.folder / source.python_package() / path)
                .finish());
    }
    metadata_.id = fmt::format("_{}_{}_{}", python_name(source.manifest.name), backend,
                               hasher.finish_hex().substr(0, 10));
}

void Package::add_library(const fs::path& library, Strings archs) {
    library_ = library;
    if (!archs.empty()) {
        metadata_.needs.archs = std::move(archs);
    }
}

void Package::write_python(const fs::path& folder) const {
    const Kind kind = source_.manifest.framework.kind;
    for (const std::string& path : python_files_) {
        // Another builder may have left its own `_ops.py` among the sources.
        if (path != "_ops.py" || kind == Kind::mlx_noarch) {
            copy_into(source_.folder / source_.python_package() / path, folder / path);
        }
    }
    if (kind != Kind::mlx_noarch) {
        const std::string name = fmt::format("ops_{}.py", source_.manifest.framework.table_name());
        write_file(folder / "_ops.py",
                   render_template(name, {{"ID", id()}, {"DEPTH", metadata_.zipped ? "1" : "0"}}));
    }
}

void Package::stage(const fs::path& folder, const PythonEnvironment* python) const {
    make_folders(folder);
    if (metadata_.zipped) {
        const fs::path unzipped = folder.parent_path() / "python";
        write_python(unzipped);
        zip_folder(unzipped, folder / (id() + ".zip"), python);
    } else {
        write_python(folder);
        const std::string name = python_name(source_.manifest.name);
        if (!path_exists(folder / name) && !path_exists(folder / (name + ".py"))) {
            write_file(folder / name / "__init__.py", render_template("alias.py", {{"ID", id()}}));
        }
    }
    if (library_) {
        copy_into(*library_, folder / library_->filename());
    }
}

BuildOutcome Package::write(const PythonEnvironment* python) {
    return write_in(source_.folder / "build", python);
}

BuildOutcome Package::write_in(const fs::path& parent, const PythonEnvironment* python) {
    const fs::path destination = parent / variant_;
    // Stage inside `build/`, because it may be a separate file system, and two levels down, so that
    // no reader mistakes the unfinished folder for a variant.
    make_folders(destination.parent_path());
    const TempDir scratch(destination.parent_path());
    const fs::path staged = scratch.path() / "new";
    stage(staged, python);
    metadata_.digest = compute_digest(staged);

    const bool changed = !holds_build(destination, metadata_);
    if (changed) {
        write_file(staged / metadata_file, metadata_.to_text());
        if (fs::exists(fs::symlink_status(destination))) {
            rename_path(destination, scratch.path() / "old");
        }
        rename_path(staged, destination);
    }
    if (parent == source_.folder / "build") {
        record_sources(source_, variant_, id(), sources_hash_);
    }
    return {variant_, destination, id(), metadata_.needs.archs, 0, changed};
}

}  // namespace khub
