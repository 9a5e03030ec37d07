#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>

#include "base/reporter.hpp"
#include "settings/settings.hpp"

namespace khub {

class Backends;
class Catalog;
class HttpClient;
class Hub;
class PythonEnvironment;
class Store;
class TargetParser;

/// The parts that workflows use, each made on first use, so that a command pays only for what it
/// needs. Any thread may ask.
class Services {
public:
    Services(GlobalOptions options, Reporter& reporter);
    Services(const Services&) = delete;
    Services& operator=(const Services&) = delete;
    ~Services();

    [[nodiscard]] Reporter& reporter() const { return *reporter_; }
    /// The flags as they were typed; `settings().options()` also has the variables.
    [[nodiscard]] const GlobalOptions& flags() const { return flags_; }

    const Settings& settings();
    const Catalog& catalog();
    const Backends& backends();
    /// Knows the catalog's tags and the project's targets.
    TargetParser target_parser();
    const TrustPolicy& trust();
    HttpClient& http();

    /// The default hub, or the one that a project's dependency names, with its token.
    const Hub& hub(const std::optional<std::string>& name = {});
    /// Whether that hub marks the owner as a trusted publisher. It is asked once in a run.
    std::shared_future<bool> trust_mark(const std::optional<std::string>& hub_name,
                                        const std::string& owner);
    /// Where that hub's kernels are kept.
    const Store& store(const std::optional<std::string>& hub_name = {});

    /// nullptr if there is no Python at all.
    const PythonEnvironment* python();
    /// Throws `Errc::usage` in that case.
    const PythonEnvironment& require_python();

private:
    struct State;

    GlobalOptions flags_;
    Reporter* reporter_;
    std::unique_ptr<State> state_;
};

}  // namespace khub
