#include "project/export/cache_image.hpp"

#include <algorithm>
#include <thread>

#include "base/encoding.hpp"
#include "base/parallel.hpp"
#include "project/export/oci_layout.hpp"
#include "project/lock_plan.hpp"
#include "source/kept_facts.hpp"
#include "store/bundle_archive.hpp"
#include "store/layout.hpp"

namespace khub {
namespace {

/// The files of one layer, which are written in the order of their paths.
class LayerTree {
public:
    void add_text(const fs::path& path, std::string text) {
        add(path, {Kind::text, std::move(text), {}});
    }
    void add_link(const fs::path& path, const fs::path& target) {
        add(path, {Kind::link, target.lexically_relative(path.parent_path()), {}});
    }
    void add_file(const fs::path& path, const fs::path& source, std::string sha256) {
        add(path, {Kind::file, source, std::move(sha256)});
    }

    void write(ArchiveWriter& writer) const {
        for (const auto& [name, entry] : entries_) {
            if (entry.kind == Kind::folder) {
                writer.add_folder(name);
            } else if (entry.kind == Kind::text) {
                writer.add_bytes(name, entry.content);
            } else if (entry.kind == Kind::link) {
                writer.add_symlink(name, entry.content);
            } else if (writer.add_file(name, entry.content) != entry.sha256) {
                throw Error(Errc::integrity,
                            fmt::format("`{}` was changed in the cache", entry.content))
                    .with_hint("run `khub cache verify`, then export again");
            }
        }
    }

private:
    enum class Kind { folder, text, link, file };
    struct Entry {
        Kind kind = Kind::folder;
        /// The text, the symlink's target, or the file to read.
        std::string content;
        std::string sha256;
    };

    /// `path` is absolute within the image.
    void add(const fs::path& path, Entry entry) {
        // In an image layer, a name that starts with `.wh.` means that another file is deleted.
        for (const fs::path& part : path) {
            if (part.native().starts_with(".wh.")) {
                throw Error(Errc::invalid_input,
                            fmt::format("an image cannot hold a file named `{}`", path.native()))
                    .with_hint("use `khub bundle create` for this kernel");
            }
        }
        entries_.emplace(path.relative_path(), std::move(entry));
        for (fs::path up = path.relative_path().parent_path(); !up.empty(); up = up.parent_path()) {
            entries_.try_emplace(up);
        }
    }

    std::map<std::string, Entry> entries_;
};

struct ImageBuild {
    /// The receipt as it will be written in the image.
    Receipt receipt;
    /// Where the build's files are on this machine.
    fs::path folder;
    /// The endpoint of the kernel's hub, if the project names one.
    std::optional<std::string> hub;
};

/// Keyed by release and variant, not by commit: two releases may share a commit, and each needs its
/// ref.
using ImageBuilds = std::map<std::string, ImageBuild>;

/// The receipt without anything specific to this machine, its hub or its trust policy.
Receipt portable_receipt(Receipt receipt, const Release& locked) {
    receipt.version = locked.version;
    receipt.revision = locked.revision;
    receipt.hub.clear();
    receipt.build.signer = locked.find_build(receipt.build.variant)->signer;
    // Every file in a layer has the time 0. Matching it saves hashing again when a container
    // starts.
    for (StoredFile& file : receipt.stored) {
        file.stamp.modified_ns = 0;
    }
    return receipt;
}

void add_build(LayerTree& tree, const Store& image, const ImageBuild& build) {
    const Receipt& receipt = build.receipt;
    const RepoLayout layout(image, receipt.repo);
    for (std::size_t index = 0; index < receipt.build.files.size(); ++index) {
        const RepoFile& file = receipt.build.files[index];
        const fs::path blob = layout.blobs() / file.content_id();
        tree.add_file(blob, build.folder / file.path, receipt.stored[index].sha256);
        tree.add_link(image.build_folder(receipt.key()) / file.path, blob);
    }
    tree.add_text(layout.receipt(receipt.key()), receipt.to_text());
    if (!is_commit_id(receipt.revision)) {
        tree.add_text(image.ref_path(receipt.repo, receipt.revision), receipt.commit);
    }
    // khub keeps a project's own hub in a separate cache root unless the user has configured that
    // hub. `kernels` always looks in the main root, so symlink the separate root to the main root.
    if (build.hub) {
        tree.add_link(Settings::project_hub_root(image.root(), *build.hub), image.root());
    }
}

std::string architecture_of(const Machine& machine) {
    const Target& host = machine.devices.front().host();
    if (const auto os = host.string("os"); os != "linux") {
        throw Error(Errc::usage, fmt::format("an image is for Linux, and {} is for {}",
                                             machine.name, os.value_or("no system")))
            .with_hint("name the targets of the image with `--target`");
    }
    const std::string cpu = host.string("machine").value_or("");
    return cpu == "x86_64" ? "amd64" : cpu == "aarch64" ? "arm64" : cpu;
}

/// Fetches and checks the builds as `sync` does, and groups them by CPU architecture.
std::map<std::string, ImageBuilds> gather_builds(Services& services, const Project& project,
                                                 const Lock& lock) {
    const std::vector<Destination> destinations =
        project_destinations(services, lock, Effort::fetch);
    std::map<std::string, ImageBuilds> by_architecture;
    for (const Destination& destination : destinations) {
        by_architecture[architecture_of(destination.machine)];
    }
    std::map<std::string, std::optional<std::string>> hubs;
    for (std::size_t at = 0; const auto& name : project.hubs_of(lock)) {
        hubs[lock.kernels[at++].release.to_string()] =
            services.settings().endpoint_in_project(name);
    }
    LockPlanner planning(services, project, lock, destinations, {.no_link = true});
    const Plan plan = planning.require_plan_for_machines();
    for (const std::size_t index : plan.all_taken()) {
        const Choice& choice = plan.choices[index];
        const Release& release = choice.release();
        const Store& store = planning.planner.source(choice.source).store();
        const BuildKey key{release.repo, release.commit, choice.build().variant};
        const Receipt receipt = store.find(key).value();
        warn_of_known_yank(store, release, receipt.build);
        by_architecture[architecture_of(plan.machines[choice.machine])].emplace(
            release.to_string() + " " + key.variant,
            ImageBuild{portable_receipt(receipt, release), store.build_folder(key),
                       hubs.at(release.to_string())});
    }
    return by_architecture;
}

std::vector<OciLayer> write_layers(const OciLayout& layout, const ImageBuilds& builds,
                                   Reporter& reporter) {
    std::set<RepoId> repos;
    for (const auto& [name, build] : builds) {
        repos.insert(build.receipt.repo);
    }
    struct Content {
        Strings kernels;
        LayerTree tree;
    };
    const Store image("/", reporter);
    std::map<std::string, Content> by_name;
    for (const auto& [name, build] : builds) {
        const std::string repo = build.receipt.repo.to_string();
        // Assign shared layers by hash, so that adding a kernel changes only one layer.
        Content& content = by_name[repos.size() <= max_image_layers
                                       ? repo
                                       : std::to_string(quick_hash(repo) % max_image_layers)];
        add_unique(content.kernels, repo);
        add_build(content.tree, image, build);
    }
    // An image needs a layer, even without a kernel.
    if (by_name.empty()) {
        by_name[""];
    }
    std::vector<const Content*> contents;
    contents.reserve(by_name.size());
    for (const auto& [name, content] : by_name) {
        contents.push_back(&content);
    }
    std::vector<OciLayer> layers(contents.size());
    parallel_for(
        layers.size(), std::max(1U, std::thread::hardware_concurrency()), [&](std::size_t at) {
            layers[at] =
                layout.add_layer(join(contents[at]->kernels, " "),
                                 [&](ArchiveWriter& writer) { contents[at]->tree.write(writer); });
        });
    return layers;
}

}  // namespace

CacheImage export_cache_image(Services& services, const Project& project, const Lock& lock,
                              const fs::path& folder) {
    OciLayout::require_replaceable(folder);
    const auto by_architecture = gather_builds(services, project, lock);
    OciLayout layout(folder);
    CacheImage image;
    std::set<BuildKey> listed;
    for (const auto& [architecture, builds] : by_architecture) {
        layout.add_image(architecture, write_layers(layout, builds, services.reporter()));
        image.platforms.push_back("linux/" + architecture);
        for (const auto& [name, build] : builds) {
            if (listed.insert(build.receipt.key()).second) {
                image.builds.push_back(build.receipt);
            }
        }
    }
    image.digest = layout.commit(cache_image_tag);
    return image;
}

}  // namespace khub
