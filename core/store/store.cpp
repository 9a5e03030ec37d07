#include "store/store.hpp"

#include <algorithm>

#include "base/atomic_file.hpp"
#include "base/parallel.hpp"
#include "store/layout.hpp"

namespace khub {
namespace {

constexpr std::size_t hashing_threads = 4;

std::optional<Receipt> read_receipt(const RepoLayout& layout, const RepoId& repo,
                                    const fs::path& path, Reporter& reporter) {
    try {
        const auto text = read_file_if_exists(path);
        if (!text) {
            return std::nullopt;
        }
        Receipt receipt = Receipt::parse(*text, path.native());
        // Ignore a receipt that was copied from elsewhere, because it describes another build's
        // files.
        if (receipt.repo.same_as(repo) && layout.receipt(receipt.key()) == path) {
            return receipt;
        }
    } catch (const Error& error) {
        error.rethrow_unless(Errc::invalid_input);
        reporter.detail("ignoring a damaged receipt: " + error.message());
    }
    return std::nullopt;
}

struct Inspection {
    std::vector<Damage> damage;
    /// The receipt's entries, updated with the files' current stamps.
    std::vector<StoredFile> stored;
};

Inspection inspect_files(const Receipt& receipt, const fs::path& folder, bool hash_all) {
    const std::vector<RepoFile>& files = receipt.build.files;
    Inspection found{{}, receipt.stored};
    std::vector<std::size_t> doubtful;
    // Plain strings, since joining `fs::path`s costs more than the `stat` does.
    const std::string prefix = folder.native() + "/";
    for (std::size_t index = 0; index < files.size(); ++index) {
        const auto stamp = stamp_of(prefix + files[index].path);
        if (!stamp || stamp->size != files[index].size) {
            found.damage.push_back(
                {files[index].path, stamp ? Damage::Kind::changed : Damage::Kind::missing});
        } else if (hash_all || *stamp != receipt.stored[index].stamp) {
            found.stored[index].stamp = *stamp;
            doubtful.push_back(index);
        }
    }
    Strings hashes(doubtful.size());
    parallel_for(doubtful.size(), hashing_threads, [&](std::size_t item) {
        const fs::path path = prefix + files[doubtful[item]].path;
        if (is_file(path)) {
            hashes[item] = Hasher(HashKind::sha256).update_from_file(path).finish_hex();
        }
    });
    for (std::size_t item = 0; item < doubtful.size(); ++item) {
        const std::size_t index = doubtful[item];
        if (hashes[item] != receipt.stored[index].sha256) {
            found.damage.push_back({files[index].path, Damage::Kind::changed});
            // An impossible time makes the quick `check` rehash this file and see the damage too.
            found.stored[index].stamp.modified_ns = -1;
        }
    }
    return found;
}

std::vector<Damage> inspect_and_restamp(const Store& store, const Receipt& receipt, bool hash_all) {
    Inspection found = inspect_files(receipt, store.build_folder(receipt.key()), hash_all);
    if (found.stored != receipt.stored && store.find(receipt.key()) == receipt) {
        Receipt restamped = receipt;
        restamped.stored = std::move(found.stored);
        try {
            replace_file(RepoLayout(store, receipt.repo).receipt(receipt.key()),
                         restamped.to_text());
        } catch (const Error& error) {
            store.reporter().detail("the files will be hashed again: " + error.message());
        }
    }
    return std::move(found.damage);
}

fs::path side_file(const RepoLayout& layout, std::string_view name) {
    require_safe_relative_path(name, "a side file");
    return layout.side_files() / name;
}

}  // namespace

std::string Damage::to_string() const {
    return fmt::format("`{}` {}", path,
                       kind == Kind::missing   ? "is missing"
                       : kind == Kind::changed ? "was changed"
                                               : "does not belong to the build");
}

Store::Store(const fs::path& root, Reporter& reporter)
    : root_(fs::absolute(root).lexically_normal()), reporter_(&reporter) {
    if (!root_.has_filename()) {
        root_ = root_.parent_path();
    }
    // A hub defined by a project has its store in `CACHE/.khub-hubs/`, two levels below the cache.
    const bool is_nested = root_.parent_path().filename() == ".khub-hubs";
    share_new_files_below(is_nested ? root_.parent_path().parent_path() : root_);
}

fs::path Store::repo_folder(const RepoId& repo) const {
    return root_ / fmt::format("{}{}--{}", repo_folder_prefix, repo.owner(), repo.name());
}

fs::path Store::build_folder(const BuildKey& key) const {
    record_name(key);
    return repo_folder(key.repo) / "snapshots" / key.commit / "build" / key.variant;
}

Strings Store::variants_present(const RepoId& repo, std::string_view commit) const {
    const fs::path folder = RepoLayout(*this, repo).snapshots() / commit / "build";
    Strings names = list_folder(folder);
    std::erase_if(names, [&](const std::string& name) { return !is_folder(folder / name); });
    return names;
}

std::optional<Receipt> Store::find(const BuildKey& key) const {
    const RepoLayout layout(*this, key.repo);
    return read_receipt(layout, key.repo, layout.receipt(key), *reporter_);
}

std::vector<Receipt> Store::receipts(const RepoId& repo) const {
    const RepoLayout layout(*this, repo);
    std::vector<Receipt> found;
    for (const std::string& name : list_folder(layout.receipts())) {
        if (auto receipt = read_receipt(layout, repo, layout.receipts() / name, *reporter_)) {
            found.push_back(std::move(*receipt));
        }
    }
    return found;
}

std::vector<Receipt> Store::receipts() const {
    std::vector<Receipt> found;
    for (const RepoId& repo : repos()) {
        try {
            std::ranges::move(receipts(repo), std::back_inserter(found));
        } catch (const Error& error) {
            if (!is_read_only_error(error)) {
                throw;
            }
            reporter_->warning(fmt::format("skipping `{}`: {}", repo.to_string(), error.message()));
        }
    }
    return found;
}

std::vector<RepoId> Store::repos() const {
    std::vector<RepoId> found;
    for (const std::string& name : list_folder(root_)) {
        const Strings parts = split(replace_all(name, "--", "/"), '/');
        if (name.starts_with(repo_folder_prefix) && parts.size() == 3 &&
            RepoId::is_valid_part(parts[1]) && RepoId::is_valid_part(parts[2])) {
            found.push_back(RepoId::parse(parts[1] + "/" + parts[2]));
        }
    }
    return found;
}

std::vector<Damage> Store::check(const Receipt& receipt) const {
    return inspect_and_restamp(*this, receipt, false);
}

std::optional<Receipt> Store::find_intact(const BuildKey& key) const {
    auto receipt = find(key);
    if (receipt && !check(*receipt).empty()) {
        receipt.reset();
    }
    return receipt;
}

std::vector<Damage> Store::verify(const Receipt& receipt) const {
    std::vector<Damage> damage = inspect_and_restamp(*this, receipt, true);
    std::set<std::string_view> expected;
    for (const RepoFile& file : receipt.build.files) {
        expected.insert(file.path);
    }
    const fs::path folder = build_folder(receipt.key());
    for (const std::string& path : is_folder(folder) ? list_files(folder) : Strings()) {
        if (!expected.contains(path) && !is_bytecode(path)) {
            damage.push_back({path, Damage::Kind::unexpected});
        }
    }
    return damage;
}

fs::path Store::ref_path(const RepoId& repo, std::string_view name) const {
    require_valid_revision(name);
    return RepoLayout(*this, repo).refs() / name;
}

std::optional<std::string> Store::ref(const RepoId& repo, std::string_view name) const {
    const std::string commit(trim(read_file_if_exists(ref_path(repo, name)).value_or("")));
    return is_commit_id(commit) ? std::optional(commit) : std::nullopt;
}

bool Store::set_ref(const RepoId& repo, std::string_view name, std::string_view commit) const {
    if (!is_commit_id(commit)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a commit id", commit));
    }
    const RepoLayout layout(*this, repo);
    const fs::path tree_file = layout.tree_file(commit);
    return write_if_allowed([&] {
        // Pin the commit that loses this ref, because an older khub may have installed it without a
        // pin.
        if (const auto before = ref(repo, name); before && *before != commit) {
            for (const std::string& receipt : list_folder(layout.receipts())) {
                if (receipt.starts_with(*before)) {
                    layout.pin(*before);
                }
            }
        }
        if (path_exists(tree_file)) {
            remove_tree(tree_file);
        }
        replace_file(ref_path(repo, name), commit);
    });
}

std::optional<std::string> Store::read_side_file(const RepoId& repo, std::string_view name) const {
    return read_file_if_exists(side_file(RepoLayout(*this, repo), name));
}

bool Store::write_side_file(const RepoId& repo, std::string_view name,
                            std::string_view bytes) const {
    const RepoLayout layout(*this, repo);
    const fs::path path = side_file(layout, name);
    return read_file_if_exists(path) == bytes || write_if_allowed([&] {
               layout.create_in(layout.side_files(), [&] { replace_file(path, bytes); });
           });
}

BuildKey key_of(const LinkedBuild& build) {
    return {build.repo, build.commit, build.variant};
}

Store store_of(const LinkedBuild& build, Reporter& reporter) {
    fs::path root = build.folder;
    for (int level = 0; level < 5; ++level) {  // REPO/snapshots/COMMIT/build/VARIANT
        root = root.parent_path();
    }
    return {root, reporter};
}

}  // namespace khub
