#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/call.hpp"
#include "backend/backends.hpp"
#include "catalog/catalog.hpp"
#include "format/release.hpp"
#include "http/message.hpp"
#include "select/ranking.hpp"

namespace khub::registry {

/// The same catalog and plugins that the client uses to describe machines. No device is ever
/// probed.
class Hardware {
public:
    /// Loaded when a page first needs it.
    static const Hardware& get();

    [[nodiscard]] const Catalog& catalog() const { return catalog_; }
    [[nodiscard]] Strings backend_names() const { return backends_.names(); }
    /// The catalog's tags that name one device of an installed backend.
    [[nodiscard]] const Strings& devices() const { return devices_; }

    /// Describes a machine from a form's `device`, `torch`, `toolkit`, `tvm_ffi` and `cpu`. Throws
    /// `Errc::invalid_input`.
    [[nodiscard]] Machine machine(const Form& form) const;
    [[nodiscard]] Candidate judge(const Build& build, const Machine& machine) const;
    /// The `codes` (from `SearchIndex::device_codes`) that may run on the device.
    [[nodiscard]] Strings codes_for(const std::string& device, const Strings& codes) const;

private:
    Hardware();
    [[nodiscard]] Target target_of(const std::string& device) const;

    Catalog catalog_;
    Backends backends_;
    Strings devices_;
};

/// The options of a `<select>`, for a template.
Value select_options(const Strings& values, const std::string& chosen);

/// A build, with all that a page says of it.
struct BuildView {
    Build build;
    BuildFacts facts;
    std::optional<Yank> yank;
};

struct Signature {
    /// `unsigned`, `verified`, `unchecked` or `invalid`.
    std::string state;
    std::string detail;
};

/// Reads one commit of a kernel for a page. On a mirror it fetches the small files that it needs.
class ReleaseView {
public:
    ReleaseView(Registry& registry, const Repo& repo, std::string_view revision);

    [[nodiscard]] const Snapshot& snapshot() const { return *snapshot_; }
    /// Returns nothing if the file is absent, too large, or currently unavailable from upstream.
    [[nodiscard]] std::optional<std::string> read(std::string_view path, std::size_t limit) const;

    [[nodiscard]] std::vector<BuildView> builds(const Advisories& advisories) const;
    /// Verifies a keyless signature. A signature made with a key stays unchecked, since only
    /// clients have the public key.
    [[nodiscard]] Signature signature(const std::string& variant) const;

private:
    Registry& registry_;
    const Repo& repo_;
    std::shared_ptr<const Snapshot> snapshot_;
};

/// A table for the template, with a row per framework version and a column per backend and
/// toolkit. Each cell lists the platforms that are built.
Value build_grid(const std::vector<BuildView>& builds);

}  // namespace khub::registry
