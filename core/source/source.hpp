#pragma once

#include <span>

#include "select/knowledge.hpp"
#include "select/machine.hpp"
#include "store/staging.hpp"

namespace khub {

/// Tells `Source::read` how much of a release is needed, and for which machines.
struct Reading {
    Detail detail = Detail::everything;
    std::span<const Machine> machines;
    /// Whether one of the release's builds is about to be fetched.
    bool will_fetch = false;
};

/// A place that kernels come from. It answers `select`'s needs and supplies a build's files. Any
/// thread may call it.
///
/// A source that only chooses a release, such as a lock, gets the files from its `origin`.
class Source {
public:
    /// `origin` may be nullptr, and otherwise must outlive this.
    Source(SourceId id, Store store, Source* origin = nullptr)
        : id_(std::move(id)), store_(std::move(store)), origin_(origin) {}
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    virtual ~Source() = default;

    [[nodiscard]] const SourceId& id() const { return id_; }
    /// The store that holds this source's builds.
    [[nodiscard]] const Store& store() const { return store_; }
    /// Whether this source answers over the network.
    [[nodiscard]] virtual bool is_remote() const { return false; }
    /// The hub that this source's files come from; empty if there is none.
    [[nodiscard]] virtual std::string endpoint() const {
        return origin_ != nullptr ? origin_->endpoint() : "";
    }
    /// The build's folder, if that is outside the store.
    [[nodiscard]] virtual std::optional<fs::path> folder_of(const Build& /*build*/) const {
        return std::nullopt;
    }

    virtual Listing list(const Requirement& requirement, Detail detail) = 0;
    /// Reads more of a release. Called only if `list` gave less detail than is needed.
    virtual KnownRelease read(const Release& release, const Reading& /*reading*/) {
        return {release};
    }
    /// Fills in the files hash of a build that was listed without it, and the release's commit if
    /// that is missing.
    virtual void identify(Release& /*release*/, Build& /*build*/) {}
    /// Adds a build's files to a staging. Pass `metadata` if it was already read, to save a
    /// request.
    virtual void supply(const Release& release, const Build& build,
                        const std::optional<std::string>& metadata, Staging& staging) {
        if (origin_ == nullptr) {
            throw Error(Errc::not_found, "`" + release.to_string() + "` is not installed");
        }
        origin_->supply(release, build, metadata, staging);
    }

private:
    SourceId id_;
    Store store_;
    Source* origin_;
};

}  // namespace khub
