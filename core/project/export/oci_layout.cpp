#include "project/export/oci_layout.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "store/bundle_archive.hpp"

namespace khub {
namespace {

constexpr std::string_view digest_prefix = "sha256:";
/// Marks each entry of `index.json`, so that a later export knows that it may replace the image.
constexpr std::string_view export_annotation = "khub.format";
constexpr const char* export_format = "1";

std::string media_type(std::string_view type) {
    return fmt::format("application/vnd.oci.image.{}", type);
}

Value descriptor_of(std::string_view type, const std::string& hex, std::uint64_t size) {
    return Value::object({{"mediaType", media_type(type)},
                          {"digest", std::string(digest_prefix) + hex},
                          {"size", size}});
}

Value index_of(const std::vector<Value>& manifests) {
    return Value::object({{"schemaVersion", 2},
                          {"mediaType", media_type("index.v1+json")},
                          {"manifests", Value::array(manifests)}});
}

/// Also true for an export that was killed, which leaves either no index or the previous index.
bool is_earlier_export(const fs::path& folder) {
    const auto text = read_file_if_exists(folder / "index.json", max_json_bytes);
    if (!is_file(folder / "oci-layout") || !text) {
        return is_file(folder / "oci-layout");
    }
    const Value index = parse_json(*text, (folder / "index.json").native());
    return std::ranges::all_of(index.items_or_empty("manifests"), [](const Value& entry) {
        const Value* annotations = entry.find("annotations");
        return annotations != nullptr &&
               annotations->optional_string(export_annotation) == export_format;
    });
}

fs::path claim_layout(const fs::path& folder) {
    OciLayout::require_replaceable(folder);
    replace_file(folder / "oci-layout", R"({"imageLayoutVersion":"1.0.0"})");
    for (const std::string& name : list_folder(folder)) {
        if (is_abandoned_temporary(folder / name)) {
            remove_tree(folder / name);
        }
    }
    return folder;
}

std::string sha256_of_gunzipped(const fs::path& path) {
    const Libarchive& api = libarchive();
    const File file = File::open_for_reading(path);
    const ArchiveHandle reader(api.read_new(), api.read_free);
    api.read_support_filter_gzip(reader.get());
    api.read_support_format_raw(reader.get());
    std::vector<char> buffer(std::size_t{256} << 10);
    archive_entry* entry = nullptr;
    Hasher hasher(HashKind::sha256);
    la_ssize_t count = -1;
    if (api.read_open_fd(reader.get(), file.descriptor(), buffer.size()) == ARCHIVE_OK &&
        api.read_next_header(reader.get(), &entry) == ARCHIVE_OK) {
        while ((count = api.read_data(reader.get(), buffer.data(), buffer.size())) > 0) {
            hasher.update({buffer.data(), static_cast<std::size_t>(count)});
        }
    }
    if (count < 0) {
        throw Error(Errc::io, fmt::format("cannot read `{}` back", path.native()));
    }
    return hasher.finish_hex();
}

}  // namespace

void OciLayout::require_replaceable(const fs::path& folder) {
    if (is_file(folder) || (!list_folder(folder).empty() && !is_earlier_export(folder))) {
        throw Error(Errc::usage, fmt::format("`{}` holds something other than an image that khub "
                                             "exported",
                                             folder.native()))
            .with_hint("name a new or an empty folder with `-o`");
    }
}

OciLayout::OciLayout(fs::path folder)
    : folder_(std::move(folder)),
      blobs_(folder_ / "blobs" / "sha256"),
      scratch_(claim_layout(folder_)) {
    make_folders(blobs_);
}

OciLayer OciLayout::add_layer(const std::string& title,
                              const std::function<void(ArchiveWriter&)>& fill) const {
    const fs::path path = scratch_.path() / random_hex(8);
    ArchiveWriter writer(path, ArchiveWriter::Format::tar_gzip);
    fill(writer);
    writer.commit();
    const std::string hex = Hasher(HashKind::sha256).update_from_file(path).finish_hex();
    OciLayer layer{descriptor_of("layer.v1.tar+gzip", hex, fs::file_size(path)),
                   std::string(digest_prefix) + sha256_of_gunzipped(path)};
    layer.descriptor.set("annotations", Value::object({{"khub.kernels", title}}));
    rename_path(path, blobs_ / hex);
    return layer;
}

Value OciLayout::add_document(std::string_view type, const Value& document) {
    const std::string text = to_json(document);
    const std::string hex = sha256_hex(text);
    replace_file(blobs_ / hex, text);
    used_.insert(hex);
    return descriptor_of(type, hex, text.size());
}

void OciLayout::add_image(const std::string& architecture, const std::vector<OciLayer>& layers) {
    Value descriptors = Value::array();
    Strings diff_ids;
    for (const OciLayer& layer : layers) {
        descriptors.push_back(layer.descriptor);
        diff_ids.push_back(layer.diff_id);
        used_.insert(layer.descriptor.at("digest").as_string().substr(digest_prefix.size()));
    }
    const Value platform = Value::object({{"architecture", architecture}, {"os", "linux"}});
    Value config = platform;
    config.set("config", Value::object())
        .set("rootfs", Value::object({{"type", "layers"}, {"diff_ids", diff_ids}}));
    const Value manifest = Value::object({{"schemaVersion", 2},
                                          {"mediaType", media_type("manifest.v1+json")},
                                          {"config", add_document("config.v1+json", config)},
                                          {"layers", descriptors}});
    images_.push_back(add_document("manifest.v1+json", manifest).set("platform", platform));
}

std::string OciLayout::commit(const std::string& tag) {
    Value top =
        images_.size() == 1 ? images_.front() : add_document("index.v1+json", index_of(images_));
    top.set("annotations", Value::object({{"org.opencontainers.image.ref.name", tag},
                                          {export_annotation, export_format}}));
    sync_folder(blobs_);
    replace_file(folder_ / "index.json", to_json(index_of({top})));
    for (const std::string& name : list_folder(blobs_)) {
        if (!used_.contains(name)) {
            remove_tree(blobs_ / name);
        }
    }
    return top.at("digest").as_string();
}

}  // namespace khub
