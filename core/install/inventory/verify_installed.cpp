#include "install/inventory/verify_installed.hpp"

#include <fmt/format.h>

#include <set>

#include "base/hash.hpp"
#include "environment/link_record.hpp"
#include "source/local_sources.hpp"
#include "source/verification.hpp"
#include "store/installed.hpp"
#include "trust/digest.hpp"

namespace khub {
namespace {

/// Verifies builds one after the other, and gathers what is wrong with them.
class InstallationVerifier {
public:
    explicit InstallationVerifier(Services& services) : services_(services) {}

    InstallationCheck of_link(const Link& link) {
        const std::vector<const LinkedBuild*> builds = builds_of(link);
        std::map<fs::path, Strings> names{{link.build.folder, link.names}};
        for (const LinkedBuild* build : builds) {
            for (const LinkedBuild::Dependency& dependency : build->depends) {
                names[dependency.folder].push_back(dependency.asked_as);
            }
        }
        for (std::size_t index = 0; index < builds.size(); ++index) {
            const LinkedBuild& build = *builds[index];
            const Store store = store_of(build, services_.reporter());
            run(build, [&] {
                const auto ids = other_ids(build.repo, names[build.folder]);
                return link.mode == LinkMode::copy ? verify_copy(link, index, store, ids)
                                                   : verify_stored(build, store, ids);
            });
        }
        if (const std::string damage = result_.problems.empty() ? link_damage(link, true) : "";
            !damage.empty()) {
            result_.problems.push_back(damage);
        }
        return std::move(result_);
    }

    /// Without a link, `kernels` takes a dependency from the cache.
    InstallationCheck of_stored(const LinkedBuild& first, const Store& store) {
        CacheSource cache(store, nullptr, std::nullopt, false);
        std::vector<LinkedBuild> builds{first};
        std::set<BuildKey> seen{key_of(first)};
        for (std::size_t next = 0; next < builds.size(); ++next) {
            const LinkedBuild build = builds[next];
            run(build, [&] { return verify_stored(build, store, {}); });
            const auto receipt = store.find(key_of(build));
            for (const Requirement& dependency :
                 receipt ? receipt->build.needs.kernel_depends : std::vector<Requirement>()) {
                for (const ReleasePtr& known :
                     cache.list(dependency, Detail::everything).releases) {
                    const Release& release = known->release;
                    for (const Build& one : release.builds) {
                        if (seen.insert({release.repo, release.commit, one.variant}).second) {
                            builds.push_back({release.repo, release.version, release.revision,
                                              release.commit, one.variant});
                        }
                    }
                }
            }
        }
        return std::move(result_);
    }

private:
    static Release release_in(const LinkedBuild& build) {
        return {build.repo, build.version, build.revision, build.commit};
    }

    static std::vector<RepoId> other_ids(const RepoId& repo, const Strings& names) {
        std::vector<RepoId> ids;
        for (const std::string& name : names) {
            if (contains(name, "/") && !RepoId::parse(name).same_as(repo)) {
                ids.push_back(RepoId::parse(name));
            }
        }
        return ids;
    }

    /// `verify` gives the signer, or leaves its complaints in `problems_`, or throws.
    void run(const LinkedBuild& build, const std::function<std::string()>& verify) {
        const bool is_first = !std::exchange(has_run_, true);
        try {
            const std::string signer = verify();
            result_.signer = is_first ? signer : result_.signer;
        } catch (const Error& error) {
            problems_ = error.notes();
            problems_.insert(problems_.begin(), error.message());
        }
        for (const std::string& problem : std::exchange(problems_, {})) {
            result_.problems.push_back(is_first
                                           ? problem
                                           : fmt::format("its dependency `{}`: {}",
                                                         release_in(build).to_string(), problem));
        }
    }

    std::string verify_stored(const LinkedBuild& build, const Store& store,
                              const std::vector<RepoId>& ids) {
        const auto receipt = store.find(key_of(build));
        if (!receipt) {
            problems_ = {"the cache no longer has it"};
            return "";
        }
        for (const Damage& damage : store.verify(*receipt)) {
            problems_.push_back(damage.to_string());
        }
        if (!problems_.empty()) {
            return "";
        }
        // The receipt could have been changed with the files, so the digest and the signature count
        // too.
        StagedBuild files{.folder = store.build_folder(receipt->key()),
                          .files = receipt->build.files};
        for (std::size_t index = 0; index < receipt->stored.size(); ++index) {
            files.sha256[receipt->build.files[index].path] = receipt->stored[index].sha256;
        }
        const Release release = release_in(build);
        const Build expected{.variant = build.variant, .files_hash = receipt->build.files_hash};
        return Verifier{services_.trust(), services_.reporter(), release, expected, ids}
            .check_staged(files)
            .signer;
    }

    std::string verify_copy(const Link& link, std::size_t index, const Store& store,
                            const std::vector<RepoId>& ids) {
        const LinkedBuild& build = *builds_of(link)[index];
        const fs::path folder = link.location / copy_folder(link, index);
        const auto text = read_file_if_exists(folder / metadata_file, max_metadata_bytes);
        const auto receipt = store.find(key_of(build));
        const auto linked = index == 0 ? release_of(link) : std::nullopt;
        const std::string metadata_sha256 = text ? sha256_hex(*text) : "";
        const Build recorded =
            linked    ? linked->builds.front()
            : receipt ? receipt->build
                      : Build{.variant = build.variant, .metadata_sha256 = metadata_sha256};
        if (metadata_sha256 != recorded.metadata_sha256) {
            problems_ = {fmt::format("`{}` was changed in the environment's copy", metadata_file)};
        } else if (const auto digest =
                       text ? Metadata::parse(*text, metadata_file).digest : std::nullopt) {
            problems_ = digest_violations(*digest, folder);
        } else if (receipt) {
            problems_ = digest_violations(compute_digest(build.folder), folder);
        } else {
            problems_ = {
                "the copy cannot be checked: the build has no digest, and the cache no longer has "
                "it"};
        }
        const Release release = release_in(build);
        return problems_.empty()
                   ? Verifier{services_.trust(), services_.reporter(), release, recorded, ids}
                         .check_kept(recorded, folder)
                         .signer
                   : "";
    }

    Services& services_;
    InstallationCheck result_;
    /// Those of the build at hand.
    Strings problems_;
    bool has_run_ = false;
};

}  // namespace

InstallationCheck verify_installed(Services& services, const InventoryEntry& entry) {
    InstallationVerifier verifier(services);
    return entry.link ? verifier.of_link(*entry.link)
                      : verifier.of_stored(entry.build, entry.store.value());
}

}  // namespace khub
