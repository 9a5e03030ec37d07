#pragma once

#include <optional>
#include <string>

#include "scan/scan_file.hpp"
#include "wheel/wheel_name.hpp"
#include "wheel/wheel_stack.hpp"

namespace khub {

/// The result of scanning a wheel, and the metadata found in it.
struct WheelVerdict {
    Judgement judgement;
    PackageMetadata metadata;
};

/// Judges wheels for one target. Each verdict is cached by the wheel's hash until the environment,
/// khub, or a library that the verdict depends on changes.
class WheelVerdicts {
public:
    WheelVerdicts(Services& services, const ScanTarget& target, const Neighbourhood& around);

    [[nodiscard]] std::optional<WheelVerdict> recall(const WheelName& name,
                                                     const std::string& sha256) const;
    /// Gives `no` if the wheel is damaged, or its project or version differs from its file name's.
    [[nodiscard]] WheelVerdict judge(const WheelName& name, const std::string& sha256,
                                     const fs::path& file) const;

private:
    Services& services_;
    const ScanTarget& target_;
    std::string settings_;
};

}  // namespace khub
