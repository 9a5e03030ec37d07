#pragma once

#include <optional>

#include "backend/backend.hpp"
#include "base/files.hpp"
#include "base/value.hpp"

namespace khub {

/// One backend's last probe on this node. It holds for one boot, plugin, sysroot, device cgroup
/// and set of visibility variables, and for as long as the files that the probe named stay as they
/// were. Any fault here only means probing again.
class ProbeCache {
public:
    /// An empty `folder` keeps nothing.
    ProbeCache(const fs::path& folder, const Backend& backend);

    [[nodiscard]] std::optional<Value> find() const;
    void keep(const Value& answer) const;
    void forget() const;

private:
    /// Empty when nothing can be kept.
    fs::path file_;
    Value key_;
};

}  // namespace khub
