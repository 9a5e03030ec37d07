#include "api/registry.hpp"

#include "base/encoding.hpp"

namespace khub::registry {

Registry::Registry(RegistryOptions settings)
    : options(std::move(settings)),
      storage(options.storage, Storage::IfAbsent::create),
      database(storage.database()),
      upload_key(storage.setting("upload-key", random_hex(32))),
      index(storage, history, kernels) {
    if (options.mirror) {
        mirror = std::make_unique<Mirror>(*options.mirror, storage, repos, history, metrics);
    }
}

std::shared_ptr<const Repo> Registry::find_repo(const RepoName& name) {
    return mirror ? mirror->find_repo(name) : repos.find(database, name);
}

std::shared_ptr<const Snapshot> Registry::snapshot(const Repo& repo, std::string_view revision) {
    return mirror_of(repo) != nullptr ? mirror->snapshot(repo, std::string(revision))
                                      : history.at(database, repo, revision);
}

}  // namespace khub::registry
