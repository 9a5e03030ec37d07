#include "store/placement.hpp"

#include <cerrno>
#include <cstdio>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"

namespace khub {
namespace {

constexpr int claim_format = 1;

Claim read_claim(const fs::path& file, const RepoId& repo) {
    const Value record = parse_json(read_file_if_exists(file).value_or(""), file.native());
    require_known_format(record, claim_format, file.native());
    Claim claim{{repo, record.at("commit").as_string(), record.at("variant").as_string()},
                record.at("folder").as_bool(),
                record.at("blobs").as_strings(),
                record.at("process").as_string(),
                file};
    record_name(claim.key);
    for (const std::string& id : claim.blobs) {
        if (!is_git_id(id)) {
            throw record.error("a blob's id is malformed");
        }
    }
    return claim;
}

}  // namespace

std::string Claim::to_text() const {
    return to_pretty_json(Value::object({{"format", claim_format},
                                         {"commit", key.commit},
                                         {"variant", key.variant},
                                         {"folder", folder},
                                         {"blobs", blobs},
                                         {"process", process}})) +
           "\n";
}

std::vector<Claim> read_claims(const RepoLayout& layout, const RepoId& repo) {
    std::vector<Claim> claims;
    for (const std::string& name : list_folder(layout.claims())) {
        try {
            claims.push_back(read_claim(layout.claims() / name, repo));
        } catch (const Error& error) {
            error.rethrow_unless(Errc::invalid_input);
        }
    }
    return claims;
}

namespace {

bool is_same_file(const fs::path& first, const fs::path& second) {
    std::error_code ignored;
    return fs::equivalent(first, second, ignored);
}

/// The folders of a build below `root`, and `root` itself.
std::vector<fs::path> folders_of(const fs::path& root, const std::vector<RepoFile>& files) {
    std::set<std::string> names;
    for (const RepoFile& file : files) {
        for (std::size_t end = 0; (end = file.path.find('/', end + 1)) != std::string::npos;) {
            names.insert(file.path.substr(0, end));
        }
    }
    std::vector<fs::path> folders{root};
    for (const std::string& name : names) {
        folders.push_back(root / name);
    }
    return folders;
}

void place_blob(const WorkFolder& work, const RepoFile& file) {
    const fs::path ours = work.blob(file);
    const fs::path target = work.layout().blobs() / file.content_id();
    // Keep an existing blob if it is intact, because other receipts record its modification time.
    if (!path_exists(target) || (!is_same_file(ours, target) && !sha256_if_sound(target, file))) {
        rename_path(ours, target);
    }
}

/// Returns false if `to` is already a non-empty folder.
bool rename_folder(const RepoLayout& layout, const fs::path& from, const fs::path& to) {
    bool renamed = false;
    layout.create_in(to.parent_path(), [&] {
        renamed = std::rename(from.c_str(), to.c_str()) == 0;
        if (!renamed && errno != ENOTEMPTY && errno != EEXIST) {
            throw os_error("write", to.native(), errno);
        }
    });
    return renamed;
}

void mend_folder(const RepoLayout& layout, const StagedBuild& staged, const fs::path& folder) {
    bool changed = false;
    for (const RepoFile& file : staged.files) {
        const fs::path target = folder / file.path;
        if (!is_same_file(target, layout.blobs() / file.content_id())) {
            make_folders(target.parent_path());
            rename_path(staged.folder / file.path, target);
            changed = true;
        }
    }
    if (changed) {
        sync_together(folders_of(folder, staged.files));
    }
}

}  // namespace

std::vector<StoredFile> place_build(const Store& store, const BuildKey& key, const WorkFolder& work,
                                    const StagedBuild& staged) {
    const RepoLayout& layout = work.layout();
    const fs::path folder = store.build_folder(key);
    const auto lock =
        FileLock::acquire(layout.change_lock(), std::chrono::seconds(30), FileLock::Mode::shared);

    std::map<std::string, const RepoFile*> blobs;
    for (const RepoFile& file : staged.files) {
        blobs.emplace(file.content_id(), &file);
    }
    Claim claim{key, !path_exists(folder), {}, process_mark()};
    const bool is_first_build = !path_exists(layout.blobs());
    for (const auto& [id, file] : blobs) {
        if (is_first_build || !path_exists(layout.blobs() / id)) {
            claim.blobs.push_back(id);
        }
    }
    if (claim.folder || !claim.blobs.empty()) {
        write_file(work.path() / "claim", claim.to_text());
        File::open_for_reading(work.path() / "claim").sync();
        const std::string name = fmt::format("{}.{}.json", record_name(key), random_hex(4));
        layout.create_in(layout.claims(), [&] {
            rename_path(work.path() / "claim", layout.claims() / name);
            sync_folder(layout.claims());
        });
    }
    // A kernel's first build moves all its blobs with one rename.
    if (is_first_build && rename_folder(layout, work.path() / "blobs", layout.blobs())) {
        sync_folder(layout.root);
    } else {
        for (const auto& [id, file] : blobs) {
            place_blob(work, *file);
        }
    }
    sync_folder(layout.blobs());

    if (!rename_folder(layout, staged.folder, folder)) {
        mend_folder(layout, staged, folder);
    }
    remove_tree(layout.tree_file(key.commit));
    for (const fs::path& parent : {folder.parent_path(), folder.parent_path().parent_path(),
                                   layout.snapshots(), layout.own(), layout.root, store.root()}) {
        sync_folder(parent);
    }

    std::vector<StoredFile> stored;
    for (const RepoFile& file : staged.files) {
        const auto stamp = stamp_of(folder / file.path);
        if (!stamp || stamp->size != file.size) {
            throw Error(Errc::io, fmt::format("another program changed `{}` during the install",
                                              (folder / file.path).native()))
                .with_hint("run the command again");
        }
        stored.push_back({staged.sha256.at(file.path), *stamp});
    }
    return stored;
}

}  // namespace khub
