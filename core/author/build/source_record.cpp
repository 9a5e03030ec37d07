#include "author/build/source_record.hpp"

#include <set>

#include "author/build/package.hpp"
#include "base/atomic_file.hpp"
#include "base/hash.hpp"

namespace khub {
namespace {

/// Holds the build's id and the hash of its sources, with a space between them.
constexpr std::string_view source_record_name = "sources-v1";

}  // namespace

std::string hash_of_sources(const KernelSource& source) {
    NativeFiles native = NativeFiles::find(source);
    std::set<std::string> paths = std::move(native.sources);
    paths.merge(native.headers);
    for (const std::string& path : python_files(source)) {
        paths.insert(source.python_package() / path);
    }
    Hasher hasher(HashKind::sha256);
    for (const std::string& path : paths) {
        if (is_file(source.folder / path)) {
            hasher.update(path).update(
                Hasher(HashKind::sha256).update_from_file(source.folder / path).finish());
        }
    }
    return hasher.finish_hex();
}

void record_sources(const KernelSource& source, const std::string& variant, const std::string& id,
                    const std::string& hash) {
    replace_file(make_work_folder(source, variant) / source_record_name, id + " " + hash);
}

Strings outdated_variants(const LocalBuilds& builds, const KernelSource& source) {
    Strings outdated;
    std::string hash;
    for (const LocalBuild& build : builds.builds) {
        const auto record = read_file_if_exists(source.folder / work_folder_name / build.variant /
                                                source_record_name);
        const std::string start = (build.metadata ? build.metadata->id.value_or("") : "") + " ";
        if (!record || !record->starts_with(start)) {
            continue;
        }
        try {
            hash = hash.empty() ? hash_of_sources(source) : hash;
        } catch (const Error& error) {
            // Sources that can no longer be built are not the ones that this build came from.
            error.rethrow_unless(Errc::invalid_input);
        }
        if (*record != start + hash) {
            outdated.push_back(build.variant);
        }
    }
    return outdated;
}

}  // namespace khub
