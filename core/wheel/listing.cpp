#include "wheel/listing.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "wheel/html_tags.hpp"

namespace khub {
namespace {

/// `sha256=HEX`, with more after each `&`.
ListedHashes hashes_in_text(std::string_view text, char separator) {
    ListedHashes hashes;
    for (const std::string& pair : split(to_lower(text.substr(0, max_wheel_link_bytes)), '&')) {
        if (const std::size_t at = pair.find(separator); at != std::string::npos) {
            hashes.emplace(pair.substr(0, at), pair.substr(at + 1));
        }
    }
    return hashes;
}

ListedHashes hashes_in_object(const Value& object) {
    ListedHashes hashes;
    for (const Value& hash : object.members()) {
        hashes.emplace(to_lower(hash.key()), to_lower(hash.as_string()));
    }
    return hashes;
}

class WheelPageReader {
public:
    WheelPageReader(const WheelAddress& page, std::string_view project)
        : origin_(page.shown()), base_(page), project_(project) {}

    std::vector<ListedWheel> read(std::string_view text) {
        const std::string_view start = trim(text);
        if (!start.starts_with('{') && !start.starts_with('[')) {
            for_each_html_tag(text, [this](const HtmlTag& tag) { read_tag(tag); });
        } else if (const Value document = parse_json(text, origin_); document.is_array()) {
            for (const Value& release : document.items()) {
                read_release(release);
            }
        } else if (document.find("assets") != nullptr) {
            read_release(document);
        } else {
            read_simple_json(document);
        }
        for (ListedWheel& wheel : wheels_) {
            // These are quoted in messages, where a newline could forge a line of khub's output.
            std::ranges::replace(wheel.requires_python, '\n', ' ');
            if (wheel.yanked) {
                std::ranges::replace(*wheel.yanked, '\n', ' ');
            }
        }
        return std::move(wheels_);
    }

private:
    /// Returns nullptr unless the URL is of a wheel of the project.
    ListedWheel* add(std::string_view link) {
        const auto address = link.size() <= max_wheel_link_bytes && contains(link, "whl")
                                 ? base_.resolve(trim(link))
                                 : std::nullopt;
        auto name = address ? WheelName::try_parse(address->file_name()) : std::nullopt;
        if (!name || name->project != project_) {
            return nullptr;
        }
        if (wheels_.size() == max_listed_wheels) {
            throw Error(Errc::invalid_input, fmt::format("{} lists more than {} wheels of `{}`",
                                                         origin_, max_listed_wheels, project_));
        }
        const std::size_t fragment = link.find('#');
        wheels_.push_back({std::move(*name), *address,
                           fragment == std::string_view::npos
                               ? ListedHashes()
                               : hashes_in_text(trim(link.substr(fragment + 1)), '=')});
        return &wheels_.back();
    }

    void require_api_version(const std::optional<std::string>& version) const {
        if (version && split(*version, '.').front() != "1") {
            throw Error(Errc::invalid_input,
                        fmt::format("{} has version {:.20} of the index API, and this khub reads "
                                    "version 1",
                                    origin_, *version))
                .with_hint("upgrade khub");
        }
    }

    void read_tag(const HtmlTag& tag) {
        const auto attribute = [&tag](std::string_view name) {
            const auto found = tag.attributes.find(name);
            return found != tag.attributes.end() ? std::optional(found->second) : std::nullopt;
        };
        const auto link = attribute("href");
        if (tag.name == "meta" && attribute("name") == "pypi:repository-version") {
            require_api_version(attribute("content"));
        } else if (tag.name == "base" && link && link->size() <= max_wheel_link_bytes &&
                   !std::exchange(has_base_, true)) {
            base_ = base_.resolve(*link).value_or(base_);
        } else if (ListedWheel* wheel = tag.name == "a" && link ? add(*link) : nullptr) {
            wheel->requires_python = attribute("data-requires-python").value_or("");
            wheel->yanked = attribute("data-yanked");
            for (const char* name : {"data-dist-info-metadata", "data-core-metadata"}) {
                if (const auto metadata = attribute(name); metadata && metadata != "false") {
                    wheel->metadata_hashes = hashes_in_text(*metadata, '=');
                }
            }
        }
    }

    void read_simple_json(const Value& document) {
        if (const Value* meta = document.find("meta")) {
            require_api_version(meta->optional_string("api-version"));
        }
        for (const Value& file : document.at("files").items()) {
            ListedWheel* wheel = add(file.at("url").as_string());
            if (wheel == nullptr) {
                continue;
            }
            if (const Value* hashes = file.find("hashes")) {
                ListedHashes listed = hashes_in_object(*hashes);
                listed.merge(wheel->hashes);
                wheel->hashes = std::move(listed);
            }
            wheel->requires_python = file.optional_string("requires-python").value_or("");
            if (const Value* yanked = file.find("yanked");
                yanked != nullptr && *yanked != Value(false)) {
                wheel->yanked = yanked->is_string() ? yanked->as_string() : "";
            }
            for (const char* key : {"dist-info-metadata", "core-metadata"}) {
                if (const Value* metadata = file.find(key);
                    metadata != nullptr && *metadata != Value(false)) {
                    wheel->metadata_hashes =
                        metadata->is_object() ? hashes_in_object(*metadata) : ListedHashes();
                }
            }
        }
    }

    void read_release(const Value& release) {
        if (release.optional_bool("draft").value_or(false)) {
            return;
        }
        for (const Value& asset : release.items_or_empty("assets")) {
            if (ListedWheel* wheel = add(asset.at("browser_download_url").as_string())) {
                wheel->hashes = hashes_in_text(asset.optional_string("digest").value_or(""), ':');
            }
        }
    }

    std::string origin_;
    WheelAddress base_;
    bool has_base_ = false;
    std::string_view project_;
    std::vector<ListedWheel> wheels_;
};

}  // namespace

std::string ListedWheel::sha256() const {
    constexpr std::size_t digits = 64;
    const auto found = hashes.find("sha256");
    return found != hashes.end() && is_hex(found->second, digits) ? found->second : "";
}

std::vector<ListedWheel> read_wheel_page(std::string_view text, const WheelAddress& page,
                                         std::string_view project) {
    return WheelPageReader(page, project).read(text);
}

}  // namespace khub
