#pragma once

#include <span>

#include "select/knowledge.hpp"
#include "select/machine.hpp"
#include "store/staging.hpp"

namespace khub {

/// What a release is read for.
struct Reading {
    Detail detail = Detail::everything;
    std::span<const Machine> machines;
    /// A build of it is about to be fetched.
    bool will_fetch = false;
};

/// A place that kernels come from. It answers `select`'s needs, and gives a build's bytes. Any
/// thread may call it.
///
/// A source that only says which release to take, as a lock does, leaves the rest to its `origin`.
class Source {
public:
    /// `origin` may be nullptr, and otherwise must outlive this.
    Source(SourceId id, Store store, Source* origin = nullptr)
        : id_(std::move(id)), store_(std::move(store)), origin_(origin) {}
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    virtual ~Source() = default;

    [[nodiscard]] const SourceId& id() const { return id_; }
    /// Where its builds are kept.
    [[nodiscard]] const Store& store() const { return store_; }
    /// Whether asking it takes a round trip.
    [[nodiscard]] virtual bool is_remote() const { return false; }
    /// The hub that its bytes come from; empty if there is none.
    [[nodiscard]] virtual std::string endpoint() const {
        return origin_ != nullptr ? origin_->endpoint() : "";
    }
    /// Where a build lies, if that is outside the store.
    [[nodiscard]] virtual std::optional<fs::path> folder_of(const Build& /*build*/) const {
        return std::nullopt;
    }

    virtual Listing list(const Requirement& requirement, Detail detail) = 0;
    /// Only for a release that `list` gave with less detail than is needed.
    virtual KnownRelease read(const Release& release, const Reading& /*reading*/) {
        return {release};
    }
    /// Fills in the files hash of a build that was listed without one, and a missing commit.
    virtual void identify(Release& /*release*/, Build& /*build*/) {}
    /// Adds a build's files to a staging. `metadata` spares a request, if it was read before.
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
