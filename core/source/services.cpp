#include "source/services.hpp"

#include <mutex>
#include <set>

#include "backend/backend.hpp"
#include "backend/backends.hpp"
#include "catalog/catalog.hpp"
#include "environment/python_environment.hpp"
#include "hub/hub.hpp"
#include "source/hub_source.hpp"
#include "store/store.hpp"
#include "target/target_parser.hpp"

namespace khub {

namespace {

/// Drops repeated warnings, because several builds, machines or plans often raise the same one.
class WarnOnce : public Reporter {
public:
    explicit WarnOnce(Reporter& next) : next_(next) {}

    void warning(std::string_view message) override {
        if (const std::scoped_lock lock(mutex_); given_.emplace(message).second) {
            next_.warning(message);
        }
    }
    void note(std::string_view message) override { next_.note(message); }
    void detail(std::string_view message) override { next_.detail(message); }
    void progress(std::string_view label, std::uint64_t done, std::uint64_t total) override {
        next_.progress(label, done, total);
    }

private:
    Reporter& next_;
    std::mutex mutex_;
    std::set<std::string> given_;
};

}  // namespace

struct Services::State {
    explicit State(Reporter& next) : reporter(next) {}

    /// Fills `slot` once. One part may need another, hence the recursive mutex.
    template <typename Part, typename Make>
    Part& get(std::unique_ptr<Part>& slot, Make make) {
        const std::scoped_lock lock(mutex);
        if (!slot) {
            slot = make();
        }
        return *slot;
    }

    WarnOnce reporter;
    std::recursive_mutex mutex;
    std::unique_ptr<Settings> settings;
    std::unique_ptr<Catalog> catalog;
    std::unique_ptr<Backends> backends;
    std::unique_ptr<TrustPolicy> trust;
    std::unique_ptr<std::optional<PythonEnvironment>> python;
    std::map<std::optional<std::string>, std::shared_ptr<HubSource>> hubs;
    std::set<BuildKey> fetched;
    // Declared last, so that the network thread ends before anything that a transfer uses is
    // destroyed.
    std::unique_ptr<HttpClient> http;
};

Services::Services(GlobalOptions options, Reporter& reporter)
    : flags_(std::move(options)), state_(std::make_unique<State>(reporter)) {}

Services::~Services() = default;

Reporter& Services::reporter() const {
    return state_->reporter;
}

const Settings& Services::settings() {
    return state_->get(state_->settings,
                       [this] { return std::make_unique<Settings>(flags_, fs::current_path()); });
}

const Catalog& Services::catalog() {
    return state_->get(state_->catalog, [this] {
        return std::make_unique<Catalog>(Catalog::load(settings().catalog_files()));
    });
}

const Backends& Services::backends() {
    return state_->get(state_->backends, [] {
        PluginCall::report_crashes();
        return std::make_unique<Backends>();
    });
}

TargetParser Services::target_parser() {
    const auto& project = settings().project();
    return {backends(), catalog().tags(), settings().named_targets(),
            project ? project->folder : fs::path()};
}

const TrustPolicy& Services::trust() {
    return state_->get(state_->trust, [this] {
        return std::make_unique<TrustPolicy>(settings().trust_options());
    });
}

HttpClient& Services::http() {
    return state_->get(state_->http, [this] {
        HttpOptions options = hub_http_options();
        options.offline = settings().offline().has_value();
        return std::make_unique<HttpClient>(std::move(options), reporter());
    });
}

std::shared_ptr<HubSource> Services::hub_source(const std::optional<std::string>& name) {
    const std::scoped_lock lock(state_->mutex);
    std::shared_ptr<HubSource>& source = state_->hubs[name];
    if (!source) {
        source = std::make_shared<HubSource>(*this, settings().hub(name));
    }
    return source;
}

const Hub& Services::hub() {
    return hub_source()->hub();
}

const Store& Services::store() {
    return hub_source()->store();
}

void Services::note_fetched(const BuildKey& key) {
    const std::scoped_lock lock(state_->mutex);
    state_->fetched.insert(key);
}

bool Services::was_fetched(const BuildKey& key) {
    const std::scoped_lock lock(state_->mutex);
    return state_->fetched.contains(key);
}

const PythonEnvironment* Services::python() {
    const auto& found = state_->get(state_->python, [this] {
        return std::make_unique<std::optional<PythonEnvironment>>(
            PythonEnvironment::find(settings().options().python, settings().working_folder()));
    });
    return found ? &*found : nullptr;
}

const PythonEnvironment& Services::require_python() {
    if (const PythonEnvironment* found = python()) {
        return *found;
    }
    throw Error(Errc::usage, "no Python environment was found")
        .with_hint("activate one, or name it with `--python`");
}

}  // namespace khub
