#include "store/staging.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <future>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "store/placement.hpp"
#include "store/work_folder.hpp"

namespace khub {
namespace {

constexpr std::size_t max_build_files = 100'000;
/// This many files are fetched and laid out while the listing is still arriving. The rest wait for
/// `finish`, so that little work is wasted on a build that exceeds `max_build_files`.
constexpr std::size_t early_files = 4096;
constexpr std::uint64_t max_file_bytes = std::uint64_t{512} << 30;

void require_sound_entry(const RepoFile& file, std::string_view origin) {
    require_safe_relative_path(file.path, origin);
    if (!is_git_id(file.git_id) || (file.lfs_sha256 && !is_hex(*file.lfs_sha256, 64))) {
        throw Error(Errc::integrity, fmt::format("{}: `{}` has a malformed id", origin, file.path));
    }
    if (file.size > max_file_bytes) {
        throw Error(Errc::integrity, fmt::format("{}: `{}` is larger than {}", origin, file.path,
                                                 format_size(max_file_bytes)));
    }
}

/// The relative path from `snapshots/COMMIT/build/VARIANT/PATH` to the file's blob.
std::string link_target(const RepoFile& file) {
    std::string target = "../../../../";
    for (auto depth = std::count(file.path.begin(), file.path.end(), '/'); depth > 0; --depth) {
        target += "../";
    }
    return target + "blobs/" + file.content_id();
}

}  // namespace

class Staging::State {
public:
    State(const Store& owner, BuildKey build)
        : store(owner), key(std::move(build)), work(RepoLayout(store, key.repo)) {
        staged.folder = work.path() / "snapshots" / key.commit / "build" / key.variant;
        make_folders(staged.folder);
    }

    /// Registers a file of the build. Returns true if no earlier file has the same content.
    bool enter(const RepoFile& file) {
        const std::string origin = key.repo.to_string();
        if (finished) {
            throw Error(Errc::failure, "a file was added to a finished build");
        }
        require_sound_entry(file, origin);
        const auto [entry, is_new_path] = files.emplace(file.path, file);
        const auto [size, is_new_content] = sizes.emplace(file.content_id(), file.size);
        if (entry->second.content_id() != file.content_id() || size->second != file.size) {
            throw Error(Errc::integrity,
                        fmt::format("{}: `{}` is listed in two ways", origin, file.path));
        }
        if (files.size() > max_build_files) {
            throw Error(Errc::integrity,
                        fmt::format("{}: a build has over {} files", origin, max_build_files));
        }
        if (is_new_path) {
            unlinked.push_back(&entry->second);
        }
        return is_new_content;
    }

    void start_early() {
        if (files.size() <= early_files) {
            start();
        }
    }

    /// Requests the pending files, and makes their folders and symlinks while they download.
    void start() {
        if (!unasked.empty()) {
            supply->add(std::exchange(unasked, {}));
        }
        for (const RepoFile* file : std::exchange(unlinked, {})) {
            for (std::size_t end = 0; (end = file->path.find('/', end + 1)) != std::string::npos;) {
                const std::string folder = file->path.substr(0, end);
                require_one_kind(!files.contains(folder), folder);
                if (folders.insert(folder).second) {
                    make_folders(staged.folder / folder);
                }
            }
            require_one_kind(!folders.contains(file->path), file->path);
            const fs::path path = staged.folder / file->path;
            if (symlink(link_target(*file).c_str(), path.c_str()) != 0) {
                const Error error = os_error("make the symlink", path.native(), errno);
                throw lacks_symlinks(error.os_code())
                    ? error.with_note("the cache needs a file system with symlinks")
                          .with_hint("choose another place with `--cache` or `HF_HUB_CACHE`")
                    : error;
            }
        }
    }

    /// The build's folder, and those that `start` has made in it.
    [[nodiscard]] std::vector<fs::path> folder_paths() const {
        std::vector<fs::path> paths{staged.folder};
        for (const std::string& folder : folders) {
            paths.push_back(staged.folder / folder);
        }
        return paths;
    }

    /// Lets the disk work while the build is downloaded and examined.
    void sync_in_background(std::vector<fs::path> paths) {
        syncs.push_back(std::async(sync_together, std::move(paths)));
    }

    const Store store;
    const BuildKey key;
    WorkFolder work;
    /// These come after `work`, so that they end before its folder is removed.
    std::vector<std::shared_future<void>> syncs;
    std::unique_ptr<BlobSupply> supply;
    std::vector<RepoFile> unasked;
    std::map<std::string, RepoFile> files;
    /// Maps each content id to its SHA-256.
    std::map<std::string, std::string> sha256;
    StagedBuild staged;
    bool finished = false;

private:
    void require_one_kind(bool holds, std::string_view path) const {
        if (!holds) {
            throw Error(Errc::integrity, fmt::format("{}: `{}` is listed as a file and a folder",
                                                     key.repo.to_string(), path));
        }
    }

    std::map<std::string, std::uint64_t> sizes;
    std::set<std::string> folders;
    std::vector<const RepoFile*> unlinked;
};

Staging::Staging(const Store& store, BuildKey key) {
    record_name(key);
    const std::string kernel = key.repo.to_string();
    try {
        state_ = std::make_unique<State>(store, std::move(key));
    } catch (const Error& error) {
        if (!is_read_only_error(error)) {
            throw;
        }
        throw Error(Errc::io, fmt::format("the cache `{}` is read-only, and has no sound copy of "
                                          "the build of `{}` that is needed",
                                          store.root().native(), kernel))
            .with_note(error.message())
            .with_hint("have the cache's owner run this command, or choose another with `--cache`");
    }
}

Staging::Staging(Staging&& other) noexcept = default;
Staging& Staging::operator=(Staging&& other) noexcept = default;
Staging::~Staging() = default;

void Staging::add_supplied(const BlobSupply::Open& open, const std::vector<RepoFile>& files) {
    State& state = *state_;
    std::ranges::copy_if(files, std::back_inserter(state.unasked),
                         [&](const RepoFile& file) { return state.enter(file); });
    if (!state.supply && !state.unasked.empty()) {
        state.supply = open(state.store, state.key, state.work);
    }
    state.start_early();
}

void Staging::add_bytes(const RepoFile& file, std::string_view bytes) {
    add_stream(file, [&bytes](char* buffer, std::size_t capacity) {
        const std::size_t count = bytes.copy(buffer, capacity);
        bytes.remove_prefix(count);
        return count;
    });
}

void Staging::add_stream(const RepoFile& file, const Reader& read) {
    State& state = *state_;
    // Duplicate content is still read and checked, but is not written a second time.
    std::optional<File> output;
    if (state.enter(file)) {
        output = File::open(state.work.blob(file), O_WRONLY | O_CREAT | O_EXCL);
    }
    ContentCheck check(file);
    std::string buffer(std::min<std::uint64_t>(copy_buffer_bytes, file.size + 1), '\0');
    while (const std::size_t count = read(buffer.data(), buffer.size())) {
        check.update({buffer.data(), count});
        if (output) {
            output->write({buffer.data(), count});
        }
    }
    std::string sha256 = check.finish();
    if (output) {
        start_writeback(*output);
        state.sha256.emplace(file.content_id(), std::move(sha256));
    }
    state.start_early();
}

void Staging::add_copy(const RepoFile& file, const fs::path& source) {
    const File input = File::open_for_reading(source);
    add_stream(file,
               [&](char* buffer, std::size_t capacity) { return input.read(buffer, capacity); });
}

const StagedBuild& Staging::finish() {
    State& state = *state_;
    if (state.finished) {
        return state.staged;
    }
    state.start();
    state.sync_in_background(state.folder_paths());
    if (state.supply) {
        try {
            state.sha256.merge(state.supply->finish());
        } catch (const Error& error) {
            throw error.with_context(fmt::format("cannot fetch `{}`", state.key.repo.to_string()));
        }
        state.staged.downloaded_bytes = state.supply->bytes_received();
    }
    std::set<fs::path> blobs;
    for (const auto& [path, file] : state.files) {
        const auto sha256 = state.sha256.find(file.content_id());
        if (sha256 == state.sha256.end()) {
            throw Error(Errc::integrity, fmt::format("`{}` was not received whole", path));
        }
        state.staged.files.push_back(file);
        state.staged.sha256.emplace(path, sha256->second);
        blobs.insert(state.work.blob(file));
    }
    // Syncing each blob as it arrives would slow the writing of the next ones.
    state.sync_in_background({blobs.begin(), blobs.end()});
    state.finished = true;
    return state.staged;
}

Receipt Staging::commit(const Release& release, Build build, std::string hub) {
    State& state = *state_;
    const StagedBuild& staged = finish();
    build.variant = state.key.variant;
    build.files = staged.files;
    build.files_hash = files_hash(staged.files);
    build.size = 0;
    for (const RepoFile& file : staged.files) {
        build.size += file.size;
    }
    const auto metadata = staged.sha256.find(std::string(metadata_file));
    build.metadata_sha256 = metadata == staged.sha256.end() ? "" : metadata->second;

    for (const auto& sync : state.syncs) {
        sync.get();
    }
    Receipt receipt{state.key.repo,
                    release.version,
                    release.revision,
                    state.key.commit,
                    std::move(hub),
                    std::move(build),
                    place_build(state.store, state.key, state.work, staged)};

    // Clean up before writing the receipt, because a later run that finds the receipt does no
    // cleanup.
    for (const fs::path& other : state.work.others()) {
        if (!is_work_folder_alive(other)) {
            write_if_allowed([&] { remove_tree(other); });
        }
    }
    state.work.remove();
    const RepoLayout& layout = state.work.layout();
    layout.create_in(layout.receipts(),
                     [&] { replace_file(layout.receipt(state.key), receipt.to_text()); });
    layout.pin(state.key.commit);
    return receipt;
}

std::vector<RepoFile> describe_build_folder(const fs::path& folder) {
    std::vector<RepoFile> files;
    for (const std::string& path : list_files(folder)) {
        if (!is_bytecode(path)) {
            require_safe_relative_path(path, folder.native());
            const std::uint64_t size = File::open_for_reading(folder / path).size();
            files.push_back(
                {path, size, Hasher::git_blob(size).update_from_file(folder / path).finish_hex()});
        }
    }
    return files;
}

}  // namespace khub
