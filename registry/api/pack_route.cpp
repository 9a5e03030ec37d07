// The route that sends many small files in one response. `hub/pack.hpp` describes the format.

#include <fmt/format.h>

#include <algorithm>
#include <semaphore>
#include <span>

#include "api/routes.hpp"
#include "base/parallel.hpp"
#include "hub/pack.hpp"
#include "model/history.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t pack_reading_threads = 16;
constexpr std::size_t upstream_files_at_once = 64;
/// How long to wait for upstream's files. Must be well below the client's timeout.
constexpr std::chrono::seconds pack_patience{8};

/// A pack is kept and sent to many clients, so it is compressed harder than an upload.
constexpr ZstdCoding pack_zstd{standard_zstd.name, 6, standard_zstd.window_log};

/// Packs are put together in memory, so only a few are made at a time.
class PackingTurn {
public:
    PackingTurn() { turns().acquire(); }
    PackingTurn(const PackingTurn&) = delete;
    PackingTurn& operator=(const PackingTurn&) = delete;
    ~PackingTurn() { turns().release(); }

private:
    static std::counting_semaphore<>& turns() {
        static std::counting_semaphore<> free_turns(4);
        return free_turns;
    }
};

struct PackEntry {
    /// Null for a path that the commit lacks.
    const RepoFile* file = nullptr;
    /// Whether the file fits within the pack's size limits.
    bool fits = false;
    std::optional<std::string> bytes;
};

/// Has the mirror fetch the files that it lacks. Files that fail or are slow are left out of the
/// pack; the client then requests them separately and sees any error.
void fetch_missing(Registry& registry, const Repo& repo, const std::string& commit,
                   std::span<const PackEntry> entries) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + pack_patience;
    std::deque<std::shared_ptr<Download>> running;
    const auto wait_until_running = [&](std::size_t most) {
        for (; running.size() > most; running.pop_front()) {
            running.front()->wait_for(
                std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()));
        }
    };
    try {
        for (const PackEntry& entry : entries) {
            if (entry.fits && Clock::now() < deadline &&
                !find_content(registry.database, repo.id, entry.file->content_id())) {
                running.push_back(registry.mirror->download(repo, commit, *entry.file));
                wait_until_running(upstream_files_at_once);
            }
        }
        wait_until_running(0);
    } catch (const Refusal&) {
        // Send the pack without the files that are still missing. A failed download logs its own
        // error.
    }
}

StagedFile make_pack(Registry& registry, const Repo& repo, std::span<PackEntry> entries) {
    parallel_for(entries.size(), pack_reading_threads, [&](std::size_t index) {
        PackEntry& entry = entries[index];
        try {
            if (entry.fits) {
                entry.bytes =
                    read_content(registry.storage, repo.id, *entry.file, entry.file->size);
            }
        } catch (const Error&) {
            // Skip a damaged blob. The client then requests the file separately, and gets an error
            // that names it.
        }
    });
    std::string text;
    for (PackEntry& entry : entries) {
        if (entry.bytes) {
            text += fmt::format("{}\n", entry.bytes->size());
            text += std::exchange(*entry.bytes, {});
        } else {
            text +=
                fmt::format("{}\n", entry.file != nullptr ? pack_line_skipped : pack_line_absent);
        }
    }
    StagedFile pack(registry.storage.staging());
    ZstdWriter writer(pack_zstd, text.size(), [&](std::string_view bytes) { pack.write(bytes); });
    writer.write(text);
    writer.finish();
    pack.finish();
    return pack;
}

Response send_pack(Call& call) {
    auto& registry = call.registry;
    const auto repo = call.readable_repo();
    const auto snapshot = registry.snapshot(*repo, call.parameter("revision"));
    const auto paths = call.json().at("paths").as_strings();
    if (paths.size() > max_pack_paths) {
        throw Refusal(413, fmt::format("ask for up to {} paths at a time", max_pack_paths));
    }
    std::vector<PackEntry> entries;
    std::uint64_t room = max_pack_content_bytes;
    // The cache key is made from content ids, so that builds and commits with the same files share
    // a pack.
    std::string contents = repo->id;
    for (const auto& path : paths) {
        const auto* file = snapshot->tree.find_file(path);
        const bool fits =
            file != nullptr && file->size <= std::min<std::uint64_t>(max_packed_file_bytes, room);
        room -= fits ? file->size : 0;
        contents += ' ' + (file != nullptr ? file->content_id() : "");
        entries.push_back({file, fits});
    }

    const auto key = sha256_hex(contents);
    auto pack = registry.packs.find(key);
    if (!pack) {
        if (registry.mirror_of(*repo) != nullptr) {
            fetch_missing(registry, *repo, snapshot->commit.id, entries);
        }
        const PackingTurn turn;
        // Another request may have made the pack while we waited for a turn.
        pack = registry.packs.find(key);
        if (!pack) {
            auto made = make_pack(registry, *repo, entries);
            const auto size = made.size();
            const bool is_final = std::ranges::all_of(
                entries, [](const PackEntry& entry) { return entry.bytes || !entry.fits; });
            // Add 4096 to the cache cost, because even a tiny pack takes a disk block.
            pack = is_final ? registry.packs.add(key, std::move(made), size + 4096)
                            : std::make_shared<const StagedFile>(std::move(made));
        }
    }
    Response response;
    response.headers = {{"Content-Type", "application/zstd"}};
    response.size = pack->size();
    response.source = open_file_blobs(pack->path().parent_path())
                          ->open(pack->path().filename(), {0, pack->size()});
    return response;
}

}  // namespace

Routes pack_routes() {
    return {{"POST", "{api}/pack/{revision}", "pack", Gate::reader, send_pack}};
}

}  // namespace khub::registry
