#include "store/bundle.hpp"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include "base/json.hpp"
#include "base/toml.hpp"
#include "format/fields.hpp"
#include "store/bundle_archive.hpp"
#include "store/layout.hpp"

namespace khub {
namespace {

constexpr std::string_view index_name = "bundle.json";
constexpr std::size_t chunk_bytes = std::size_t{256} << 10;
/// The total needs a limit because all of a bundle's advisories are held in memory.
constexpr std::uint64_t max_bundled_advisories_bytes = std::uint64_t{64} << 20;

std::string blob_name(const BundledFile& file) {
    return "blobs/" + file.sha256;
}

std::string advisories_name(const RepoId& repo) {
    return fmt::format("advisories/{}.json", repo.to_string());
}

Value describe_text(std::string_view text) {
    return Value::object({{"size", text.size()}, {"sha256", sha256_hex(text)}});
}

Value describe_build(const BundledBuild& build) {
    Value files = Value::array();
    for (const auto& [file, sha256] : build.files) {
        files.push_back(Value::object({{"path", file.path},
                                       {"size", file.size},
                                       {"sha256", sha256},
                                       {"git_id", file.git_id},
                                       {"lfs", file.lfs_sha256.has_value()}}));
    }
    return Value::object({{"kernel", build.key.repo.to_string()},
                          {"commit", build.key.commit},
                          {"variant", build.key.variant},
                          {"files", std::move(files)}});
}

std::string index_text(const BundleContents& contents) {
    Value advisories = Value::object();
    for (const auto& [repo, text] : contents.advisories) {
        advisories.append(repo.to_string(), describe_text(text));
    }
    Value builds = Value::array();
    for (const BundledBuild& build : contents.builds) {
        builds.push_back(describe_build(build));
    }
    return to_pretty_json(Value::object({{"version", bundle_format_version},
                                         {"lock", describe_text(contents.lock)},
                                         {"advisories", std::move(advisories)},
                                         {"builds", std::move(builds)}})) +
           "\n";
}

/// The size and hash that `bundle.json` declares for an archive entry.
struct Declared {
    std::uint64_t size = 0;
    std::string sha256;
};
using Declarations = std::map<std::string, Declared>;

Declared read_declared(const Value& value, std::uint64_t limit) {
    Declared declared{value.at("size").as_size(), read_hex(value.at("sha256"), 64)};
    if (declared.size > limit) {
        throw value.error(fmt::format("`{}` is over {}", value.key(), format_size(limit)));
    }
    return declared;
}

BundledBuild read_build(const Value& value, Declarations& declarations) {
    BundledBuild build;
    build.key = {RepoId::parse(value.at("kernel").as_string()), read_commit(value.at("commit")),
                 value.at("variant").as_string()};
    record_name(build.key);  // Refuses a name that the store cannot hold.
    for (const Value& entry : value.at("files").items()) {
        const Declared declared = read_declared(entry, INT64_MAX);
        BundledFile bundled{
            {entry.at("path").as_string(), declared.size, read_blob_id(entry.at("git_id")), {}},
            declared.sha256};
        require_safe_relative_path(bundled.file.path, index_name);
        if (entry.at("lfs").as_bool()) {
            bundled.file.lfs_sha256 = declared.sha256;
        }
        if (declarations.emplace(blob_name(bundled), declared).first->second.size !=
            declared.size) {
            throw entry.error(fmt::format("`{}` has two sizes", blob_name(bundled)));
        }
        build.files.push_back(std::move(bundled));
    }
    return build;
}

Error refusal(const fs::path& archive, std::string_view reason) {
    return {Errc::integrity, fmt::format("`{}` is refused: {}", archive.string(), reason)};
}

Value read_index(ArchiveReader& reader, const fs::path& archive) {
    const auto entry = reader.next();
    if (!entry || entry->name != index_name) {
        throw refusal(archive, fmt::format("it does not start with `{}`", index_name));
    }
    if (entry->size > max_json_bytes) {
        throw refusal(archive,
                      fmt::format("`{}` is over {}", index_name, format_size(max_json_bytes)));
    }
    std::string text;
    std::vector<char> buffer(chunk_bytes);
    while (const std::size_t count = reader.read(buffer.data(), buffer.size())) {
        text.append(buffer.data(), count);
    }
    return parse_json(text, index_name);
}

void require_known_version(const Value& index, const fs::path& archive) {
    const std::int64_t version = index.at("version").as_integer();
    if (version > bundle_format_version) {
        throw newer_format_error(Errc::failure, archive.string(), version, bundle_format_version);
    }
}

void require_room(const Declarations& declarations, const fs::path& archive,
                  const fs::path& folder) {
    std::error_code unknown;
    std::uint64_t room = fs::space(folder, unknown).available;
    for (const auto& [name, declared] : declarations) {
        if (declared.size > room) {
            throw Error(Errc::io, fmt::format("`{}` declares more bytes than `{}` has room for",
                                              archive.string(), folder.parent_path().string()));
        }
        room -= declared.size;
    }
}

void extract(ArchiveReader& reader, Declarations awaited, const fs::path& archive,
             const fs::path& folder) {
    std::vector<char> buffer(chunk_bytes);
    while (const auto entry = reader.next()) {
        const auto declared = awaited.extract(entry->name);
        if (declared.empty()) {
            throw refusal(archive,
                          fmt::format("`{}` is not declared, or comes twice", entry->name));
        }
        // Checking the header before unpacking is enough: tar never yields more bytes than the
        // header states.
        if (entry->size != declared.mapped().size) {
            throw refusal(archive, fmt::format("`{}` has {} bytes, but {} are declared",
                                               entry->name, entry->size, declared.mapped().size));
        }
        const fs::path path = folder / entry->name;
        make_folders(path.parent_path());
        const File file = File::open(path, O_WRONLY | O_CREAT | O_EXCL);
        Hasher hasher(HashKind::sha256);
        while (const std::size_t count = reader.read(buffer.data(), buffer.size())) {
            hasher.update({buffer.data(), count});
            file.write({buffer.data(), count});
        }
        if (const std::string found = hasher.finish_hex(); found != declared.mapped().sha256) {
            throw refusal(archive, fmt::format("`{}` does not match its hash", entry->name))
                .with_note("declared: " + declared.mapped().sha256)
                .with_note("found:    " + found);
        }
    }
    if (!awaited.empty()) {
        throw refusal(archive, fmt::format("`{}` is missing", awaited.begin()->first));
    }
}

const Release* find_release(const Lock& lock, const BuildKey& key) {
    for (const LockedKernel& kernel : lock.kernels) {
        const Release& release = kernel.release;
        if (release.repo == key.repo && release.commit == key.commit &&
            release.find_build(key.variant) != nullptr) {
            return &release;
        }
    }
    return nullptr;
}

void require_locked(const Lock& lock, const BundledBuild& build, const fs::path& archive) {
    const std::string name =
        fmt::format("`{}` ({})", build.key.repo.to_string(), build.key.variant);
    const Release* release = find_release(lock, build.key);
    if (release == nullptr) {
        throw refusal(archive, fmt::format("{} is not in its lock", name));
    }
    std::vector<RepoFile> files;
    for (const BundledFile& bundled : build.files) {
        files.push_back(bundled.file);
    }
    const std::string& locked = release->find_build(build.key.variant)->files_hash;
    if (const std::string found = files_hash(std::move(files)); found != locked) {
        throw refusal(archive, fmt::format("{} does not match its hash in the lock", name))
            .with_note("locked: " + locked)
            .with_note("found:  " + found);
    }
}

}  // namespace

void write_bundle(const fs::path& destination, BundleContents contents) {
    auto& builds = contents.builds;
    std::sort(builds.begin(), builds.end(),
              [](const auto& left, const auto& right) { return left.key < right.key; });
    builds.erase(
        std::unique(builds.begin(), builds.end(),
                    [](const auto& left, const auto& right) { return left.key == right.key; }),
        builds.end());
    for (BundledBuild& build : builds) {
        std::sort(build.files.begin(), build.files.end(), [](const auto& left, const auto& right) {
            return left.file.path < right.file.path;
        });
    }

    ArchiveWriter writer(destination);
    writer.add_bytes(std::string(index_name), index_text(contents));
    writer.add_bytes(std::string(lock_file_name), contents.lock);
    for (const auto& [repo, text] : contents.advisories) {
        writer.add_bytes(advisories_name(repo), text);
    }
    std::set<std::string> written;
    for (const BundledBuild& build : builds) {
        for (const BundledFile& bundled : build.files) {
            const fs::path source = build.folder / bundled.file.path;
            if (written.insert(bundled.sha256).second &&
                writer.add_file(blob_name(bundled), source) != bundled.sha256) {
                throw Error(Errc::integrity,
                            fmt::format("`{}` has changed since it was verified", source.string()))
                    .with_hint("run `khub verify`");
            }
        }
    }
    writer.commit();
}

UnpackedBundle::UnpackedBundle(const fs::path& archive, const fs::path& parent) : folder_(parent) {
    ArchiveReader reader(archive);
    Declarations declarations;
    try {
        const Value index = read_index(reader, archive);
        require_known_version(index, archive);
        declarations.emplace(lock_file_name, read_declared(index.at("lock"), max_toml_bytes));
        std::uint64_t advisories_bytes = 0;
        for (const Value& entry : index.at("advisories").members()) {
            const RepoId repo = RepoId::parse(entry.key());
            const Declared declared = read_declared(entry, max_advisories_bytes);
            if (advisories_bytes += declared.size;
                advisories_bytes > max_bundled_advisories_bytes) {
                throw entry.error(fmt::format("its advisories are over {}",
                                              format_size(max_bundled_advisories_bytes)));
            }
            declarations.emplace(advisories_name(repo), declared);
            contents_.advisories[repo];
        }
        for (const Value& entry : index.at("builds").items()) {
            contents_.builds.push_back(read_build(entry, declarations));
        }
    } catch (const Error& error) {
        throw error.code() == Errc::invalid_input ? refusal(archive, error.message()) : error;
    }
    require_room(declarations, archive, folder_.path());
    extract(reader, std::move(declarations), archive, folder_.path());

    contents_.lock = read_file(folder_.path() / lock_file_name);
    lock_ = Lock::parse(contents_.lock, fmt::format("{} in {}", lock_file_name, archive.string()));
    for (auto& [repo, text] : contents_.advisories) {
        text = read_file(folder_.path() / advisories_name(repo));
    }
    for (const BundledBuild& build : contents_.builds) {
        require_locked(lock_, build, archive);
    }
}

const Release& UnpackedBundle::release_of(const BundledBuild& build) const {
    return *find_release(lock_, build.key);
}

fs::path UnpackedBundle::path_of(const BundledFile& file) const {
    return folder_.path() / blob_name(file);
}

}  // namespace khub
