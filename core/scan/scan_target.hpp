#pragma once

#include <optional>
#include <string>
#include <vector>

#include "select/machine.hpp"
#include "source/services.hpp"

namespace khub {

/// The hardware that a scan is for. Python, Torch and the libraries come from what is scanned.
struct ScanTarget {
    /// Never empty: holds the CPU if there is no accelerator.
    std::vector<Target> devices;
    /// Whether the devices come from `--target` and not from a probe.
    bool is_described = false;
    /// `--backend`.
    std::optional<std::string> backend;

    /// The single `--target`, or else this machine.
    static ScanTarget find(Services& services);

    /// The CPU architecture, if the target names one. Otherwise an image's own architecture is
    /// used.
    [[nodiscard]] std::optional<std::string> stated_cpu() const;
    /// The machine with the devices of Torch's backend if there are any, else those of the first
    /// accelerator's backend. `python` may be nullptr; `cpu` is its architecture.
    [[nodiscard]] Machine machine_for(const Backends& backends, const PythonEnvironment* python,
                                      const std::string& cpu) const;
};

}  // namespace khub
