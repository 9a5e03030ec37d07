#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "settings/settings.hpp"

namespace khub {

class Backends;
class Catalog;
class HttpClient;
class Hub;
class HubSource;
class PythonEnvironment;
struct BuildKey;
class Store;
class TargetParser;

/// The parts that commands use, each made on first use, so that a command pays only for what it
/// needs. Any thread may ask.
class Services {
public:
    Services(GlobalOptions options, Reporter& reporter);
    Services(const Services&) = delete;
    Services& operator=(const Services&) = delete;
    ~Services();

    /// A reporter that shows each distinct warning only once.
    [[nodiscard]] Reporter& reporter() const;
    /// The flags as typed. `settings().options()` also includes environment variables.
    [[nodiscard]] const GlobalOptions& flags() const { return flags_; }

    const Settings& settings();
    const Catalog& catalog();
    const Backends& backends();
    /// A parser that knows the catalog's tags and the project's targets.
    TargetParser target_parser();
    const TrustPolicy& trust();
    HttpClient& http();

    /// The default hub, or the one that a project's dependency names.
    std::shared_ptr<HubSource> hub_source(const std::optional<std::string>& name = {});
    /// The default hub's client and store.
    const Hub& hub();
    const Store& store();

    /// Tracks which builds this run has put into a store.
    void note_fetched(const BuildKey& key);
    bool was_fetched(const BuildKey& key);

    /// nullptr if there is no Python at all.
    const PythonEnvironment* python();
    /// Like `python`, but throws `Errc::usage` if there is no Python.
    const PythonEnvironment& require_python();

private:
    struct State;

    GlobalOptions flags_;
    std::unique_ptr<State> state_;
};

}  // namespace khub
