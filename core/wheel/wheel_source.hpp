#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "catalog/wheel_makers.hpp"
#include "http/http.hpp"
#include "wheel/logins.hpp"
#include "wheel/wheel_address.hpp"
#include "wheel/wheel_label.hpp"

namespace khub {

/// An index, a page of wheel URLs or a folder of wheels, and the login that it needs.
struct WheelSource {
    using Kind = WheelPlace::Kind;
    /// Who named this source.
    enum class Role : std::uint8_t { user, installer, catalog };

    /// `text` is a URL, which may hold a login, or a path relative to `folder`. Applies
    /// `KHUB_WHEEL_MIRRORS`, and turns a GitHub releases page into its API URL. Throws
    /// `Errc::usage`.
    static WheelSource parse(Kind kind, Role role, std::string text, const fs::path& folder);

    /// A GET request for a `url` found through this source. The login is sent only to the source's
    /// own origin.
    [[nodiscard]] HttpRequest request_for(const Url& url) const;
    [[nodiscard]] bool has_origin_of(const WheelAddress& other) const;

    Kind kind = Kind::index;
    Role role = Role::user;
    WheelAddress address;
    std::optional<IndexLogin> login;
    /// Set for uv's indexes: this index is used only if no earlier such index has the project.
    bool yields_to_earlier = false;
    /// The label that the address implies, for wheels whose versions have no label.
    WheelLabel label;
};

/// The error for an answer whose status is not 2xx.
Error index_refusal(const HttpResponse& response);

}  // namespace khub
