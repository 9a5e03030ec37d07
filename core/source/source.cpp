#include "source/source.hpp"

#include <fmt/format.h>

namespace khub {

Source::Source(SourceId id, Store store, Source* origin)
    : id_(std::move(id)), store_(std::move(store)), origin_(origin) {}

std::string Source::endpoint() const {
    return origin_ != nullptr ? origin_->endpoint() : "";
}

std::optional<fs::path> Source::folder_of(const Build& /*build*/) const {
    return std::nullopt;
}

KnownRelease Source::read(const Release& release, const Reading& /*reading*/) {
    return {release};
}

void Source::identify(Release& /*release*/, Build& /*build*/) {}

void Source::supply(const Release& release, const Build& build,
                    const std::optional<std::string>& metadata, Staging& staging) {
    if (origin_ == nullptr) {
        throw Error(Errc::not_found, fmt::format("`{}` is not installed", release.to_string()));
    }
    origin_->supply(release, build, metadata, staging);
}

}  // namespace khub
