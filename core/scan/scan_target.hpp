#pragma once

#include <optional>
#include <string>
#include <vector>

#include "select/machine.hpp"
#include "source/services.hpp"

namespace khub {

/// The hardware that a scan is for. Python, Torch and the libraries come from what is scanned.
struct ScanTarget {
    /// Never empty: without an accelerator, the CPU.
    std::vector<Target> devices;
    /// By `--target`, and not probed.
    bool is_described = false;
    /// `--backend`.
    std::optional<std::string> backend;

    /// `--target`, of which there may be one, or else this machine.
    static ScanTarget find(Services& services);

    /// The CPU, if the target names one. Otherwise an image brings its own.
    [[nodiscard]] std::optional<std::string> stated_cpu() const;
    /// The devices that count: those of Torch's backend if there are any, else the first
    /// accelerator's. `python` may be nullptr, and runs on `cpu`.
    [[nodiscard]] Machine machine_for(const Backends& backends, const PythonEnvironment* python,
                                      const std::string& cpu) const;
};

}  // namespace khub
