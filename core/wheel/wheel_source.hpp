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

/// An index, or a page or folder of links, with what it takes to be let in.
struct WheelSource {
    using Kind = WheelPlace::Kind;
    /// Who said to ask it.
    enum class Role : std::uint8_t { user, installer, catalog };

    /// `text` is a URL, which may hold a login, or a path from `folder`. `KHUB_WHEEL_MIRRORS`
    /// applies, and a GitHub repository's releases become the API's list of them. Throws
    /// `Errc::usage`.
    static WheelSource parse(Kind kind, Role role, std::string text, const fs::path& folder);

    /// A GET of `url`, which this source led to. Its login goes along only within its own origin.
    [[nodiscard]] HttpRequest request_for(const Url& url) const;
    [[nodiscard]] bool has_origin_of(const WheelAddress& other) const;

    Kind kind = Kind::index;
    Role role = Role::user;
    WheelAddress address;
    std::optional<IndexLogin> login;
    /// For an index of uv's: it counts only if no such index before it has the project.
    bool yields_to_earlier = false;
    /// What its address says about wheels whose versions say nothing.
    WheelLabel label;
};

/// The error for an answer whose status is not 2xx.
Error index_refusal(const HttpResponse& response);

}  // namespace khub
