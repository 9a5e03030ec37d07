#pragma once

#include <optional>
#include <string>

#include "scan/scan_file.hpp"
#include "wheel/wheel_name.hpp"
#include "wheel/wheel_stack.hpp"

namespace khub {

/// What `scan` makes of a wheel's bytes, and what they say of themselves.
struct WheelVerdict {
    Judgement judgement;
    PackageMetadata metadata;
};

/// Judges wheels for one target, and keeps each verdict by the wheel's hash until the environment,
/// a library that it rests on, or khub changes.
class WheelVerdicts {
public:
    WheelVerdicts(Services& services, const ScanTarget& target, const Neighbourhood& around);

    [[nodiscard]] std::optional<WheelVerdict> recall(const WheelName& name,
                                                     const std::string& sha256) const;
    /// A damaged wheel is `no`, and so is one that holds another project or version than it names.
    [[nodiscard]] WheelVerdict judge(const WheelName& name, const std::string& sha256,
                                     const fs::path& file) const;

private:
    Services& services_;
    const ScanTarget& target_;
    std::string settings_;
};

}  // namespace khub
