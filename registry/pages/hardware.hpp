#pragma once

#include <string>
#include <vector>

#include "backend/backends.hpp"
#include "catalog/catalog.hpp"
#include "http/message.hpp"
#include "select/ranking.hpp"

namespace khub::registry {

/// The client's own knowledge of machines: its catalog and its plugins. Nothing is ever probed.
class Hardware {
public:
    /// Loaded when a page first needs it.
    static const Hardware& get();

    [[nodiscard]] const Catalog& catalog() const { return catalog_; }
    [[nodiscard]] Strings backend_names() const { return backends_.names(); }
    /// The catalog's tags that name one device of an installed backend.
    [[nodiscard]] const Strings& devices() const { return devices_; }

    /// From a form's `device`, `torch`, `toolkit`, `tvm_ffi` and `cpu`. Throws
    /// `Errc::invalid_input`.
    [[nodiscard]] Machine machine(const Form& form) const;
    [[nodiscard]] Candidate judge(const Build& build, const Machine& machine) const;
    /// Those of `SearchIndex::device_codes` that are not ruled out on the device.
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

}  // namespace khub::registry
