#include "scan/image.hpp"

#include <algorithm>
#include <map>

#include "base/json.hpp"
#include "scan/layers.hpp"

namespace khub {
namespace {

/// The files of an image, by their paths in its folder or archive.
class ImageFiles {
public:
    explicit ImageFiles(std::string name) : name_(std::move(name)) {}

    void use_folder(const fs::path& folder) { folder_ = Root(folder, {}); }

    /// Returns false if the archive holds a root file system and not an image.
    bool use_archive(const Extent& whole, const fs::path& scratch, Reporter& reporter) {
        static const Strings system_folders{"app", "bin", "dev",  "etc", "home",
                                            "lib", "opt", "root", "usr", "var"};
        ArchiveStream stream(whole, ArchiveStream::Format::tar);
        ExpansionBudget budget(name_, whole.size);
        const std::string label = "Reading " + name_;
        std::uint64_t done = 0;
        stream.on_progress(
            [&](std::uint64_t more) { reporter.progress(label, done += more, whole.size); });
        bool is_image = true;
        for (std::size_t count = 0; const auto member = stream.next(); ++count) {
            const std::string path = clean_member_path(member->path);
            if (count == max_image_blobs ||
                contains(system_folders, path.substr(0, path.find('/')))) {
                is_image = false;
                break;
            }
            budget.spend(member->size, 1);
            if (member->type == ArchiveMember::Type::file) {
                Extent extent{whole.file, stream.position(), member->size, name_ + ":" + path};
                // A layer is read in place, unless the outer archive is compressed or stores it
                // sparsely.
                if (stream.is_compressed() || member->is_sparse) {
                    extent.file = scratch / fmt::format("blob-{}", count);
                    extent.offset = 0;
                    stream.copy_to(extent.file);
                }
                members_[path] = std::move(extent);
            } else if (!member->target.empty()) {
                const bool is_hard = member->type == ArchiveMember::Type::hard_link;
                const fs::path base = is_hard ? "" : fs::path(path).parent_path();
                links_[path] = clean_member_path((base / member->target).native());
            }
        }
        reporter.progress(label, whole.size, whole.size);
        return is_image;
    }

    [[nodiscard]] std::optional<Extent> find(std::string_view spelled) const {
        std::string path = clean_member_path(spelled);
        if (folder_) {
            const fs::path file = folder_->resolve(folder_->place_of(path));
            return is_file(file) ? std::optional(Extent::whole(file, name_ + "/" + path))
                                 : std::nullopt;
        }
        constexpr int max_hops = 8;
        for (int hop = 0; hop < max_hops && links_.contains(path); ++hop) {
            path = links_.at(path);
        }
        const auto found = members_.find(path);
        return found == members_.end() ? std::nullopt : std::optional(found->second);
    }

    [[nodiscard]] Extent require(const std::string& path) const {
        if (auto extent = find(path)) {
            return *extent;
        }
        throw Error(Errc::invalid_input, fmt::format("the image `{}` lacks `{}`", name_, path))
            .with_hint("save or copy it again");
    }

    [[nodiscard]] Value document(const std::string& path) const {
        const Extent extent = require(path);
        return parse_json(extent.read(max_image_document_bytes), extent.name);
    }

private:
    std::string name_;
    std::optional<Root> folder_;
    std::map<std::string, Extent> members_;
    std::map<std::string, std::string> links_;
};

/// One of the images that an archive lists. `config` and `layers` are paths in the archive.
struct ListedImage {
    std::string config;
    Strings layers;
    std::string tag;
};

std::string blob_path(const Value& descriptor) {
    return "blobs/" + replace_all(descriptor.at("digest").as_string(), ":", "/");
}

std::vector<ListedImage> docker_images(const ImageFiles& files) {
    std::vector<ListedImage> images;
    const Value manifest = files.document("manifest.json");
    for (const Value& entry : manifest.items()) {
        images.push_back({entry.at("Config").as_string(), entry.strings_or_empty("Layers"),
                          join(entry.strings_or_empty("RepoTags"), ", ")});
    }
    return images;
}

/// Goes through the indexes depth first, which keeps their order.
std::vector<ListedImage> oci_images(const ImageFiles& files) {
    std::vector<ListedImage> images;
    std::vector<std::pair<std::string, std::string>> pending{{"index.json", ""}};
    for (std::size_t count = 0; !pending.empty() && count < max_image_manifests; ++count) {
        const auto [path, tag] = pending.back();
        pending.pop_back();
        const Value document = files.document(path);
        if (const Value* config = document.find("config")) {
            ListedImage image{blob_path(*config), {}, tag};
            bool is_runnable = true;
            for (const Value& layer : document.items_or_empty("layers")) {
                // Signatures and attestations are stored as images whose layers are not tar files.
                is_runnable &= contains(layer.optional_string("mediaType").value_or("tar"), "tar");
                image.layers.push_back(blob_path(layer));
            }
            if (is_runnable) {
                images.push_back(std::move(image));
            }
        }
        const std::vector<Value>& listed = document.items_or_empty("manifests");
        for (auto entry = listed.rbegin(); entry != listed.rend(); ++entry) {
            const std::string type = entry->optional_string("mediaType").value_or("manifest");
            // An index may name platforms that were not pulled.
            if ((contains(type, "manifest") || contains(type, "index")) &&
                files.find(blob_path(*entry))) {
                const Value* notes = entry->find("annotations");
                const auto named = notes != nullptr
                                       ? notes->optional_string("org.opencontainers.image.ref.name")
                                       : std::nullopt;
                pending.emplace_back(blob_path(*entry), named.value_or(tag));
            }
        }
    }
    return images;
}

Root::Variables variables_of(const Value& config) {
    Root::Variables variables;
    const Value* settings = config.find("config");
    for (const std::string& entry :
         settings != nullptr ? settings->strings_or_empty("Env") : Strings()) {
        if (const std::size_t equals = entry.find('='); equals != std::string::npos) {
            variables[entry.substr(0, equals)] = entry.substr(equals + 1);
        }
    }
    return variables;
}

std::string machine_named_by(const Value& config) {
    const std::string name = config.optional_string("architecture").value_or("");
    return name == "amd64" ? "x86_64" : name == "arm64" ? "aarch64" : name;
}

ListedImage choose_image(const ImageFiles& files, const std::string& name,
                         const std::string& machine, Reporter& reporter) {
    // Prefer `manifest.json`: Docker sometimes writes an `index.json` without manifests beside it.
    const bool is_docker = files.find("manifest.json").has_value();
    if (!is_docker && !files.find("index.json")) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is neither an image nor a root file system", name))
            .with_note("it has no `manifest.json`, `index.json` or `usr`");
    }
    std::vector<ListedImage> images = is_docker ? docker_images(files) : oci_images(files);
    images.resize(std::min(images.size(), max_image_manifests));
    std::vector<ListedImage> fitting;
    std::vector<ListedImage> others;
    for (ListedImage& image : images) {
        const Value config = files.document(image.config);
        if (config.optional_string("os").value_or("linux") == "linux") {
            (machine_named_by(config) == machine ? fitting : others).push_back(std::move(image));
        }
    }
    if (fitting.empty() && others.empty()) {
        throw Error(Errc::invalid_input, fmt::format("`{}` holds no image for Linux", name));
    }
    if (fitting.size() > 1) {
        const std::string& tag = fitting.front().tag;
        reporter.warning(fmt::format("`{}` holds {} images; only the first{} is scanned", name,
                                     fitting.size(), tag.empty() ? "" : ", " + tag + ","));
    }
    return fitting.empty() ? others.front() : fitting.front();
}

}  // namespace

bool is_image_folder(const fs::path& folder) {
    const bool has_list = is_file(folder / "manifest.json") || is_file(folder / "index.json");
    return is_file(folder / "oci-layout") || (has_list && !is_folder(folder / "usr"));
}

Root unpack_image(const fs::path& path, const std::string& name, const std::string& machine,
                  const fs::path& scratch, Reporter& reporter) {
    ImageFiles files(name);
    if (is_folder(path)) {
        files.use_folder(path);
    } else if (const Extent whole = Extent::whole(path, name);
               !files.use_archive(whole, scratch, reporter)) {
        return {unpack_layers({whole}, name, scratch, reporter), {}};
    }
    const ListedImage image = choose_image(files, name, machine, reporter);
    std::vector<Extent> layers;
    for (const std::string& layer : image.layers) {
        layers.push_back(files.require(layer));
        if (layers.size() > max_image_layers) {
            break;
        }
    }
    return {unpack_layers(layers, name, scratch, reporter),
            variables_of(files.document(image.config))};
}

}  // namespace khub
