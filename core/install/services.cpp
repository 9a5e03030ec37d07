#include "install/services.hpp"

#include <map>
#include <mutex>

#include "backend/backends.hpp"
#include "backend/plugin_call.hpp"
#include "catalog/catalog.hpp"
#include "environment/python_environment.hpp"
#include "hub/hub.hpp"
#include "store/store.hpp"
#include "target/target_parser.hpp"

namespace khub {

struct Services::State {
    /// Fills `slot` once. One part may need another, hence the recursive mutex.
    template <typename Part, typename Make>
    Part& get(std::unique_ptr<Part>& slot, Make make) {
        const std::scoped_lock lock(mutex);
        if (!slot) {
            slot = make();
        }
        return *slot;
    }

    std::recursive_mutex mutex;
    std::unique_ptr<Settings> settings;
    std::unique_ptr<Catalog> catalog;
    std::unique_ptr<Backends> backends;
    std::unique_ptr<TrustPolicy> trust;
    std::unique_ptr<std::optional<PythonEnvironment>> python;
    std::map<std::optional<std::string>, std::unique_ptr<Store>> stores;
    std::map<std::optional<std::string>, std::unique_ptr<Hub>> hubs;
    std::map<std::pair<std::optional<std::string>, std::string>, std::shared_future<bool>> marks;
    // Last, so that its thread ends before anything that a transfer may use.
    std::unique_ptr<HttpClient> http;
};

Services::Services(GlobalOptions options, Reporter& reporter)
    : flags_(std::move(options)), reporter_(&reporter), state_(std::make_unique<State>()) {}

Services::~Services() = default;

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
        return std::make_unique<HttpClient>(std::move(options), *reporter_);
    });
}

const Hub& Services::hub(const std::optional<std::string>& name) {
    const std::scoped_lock lock(state_->mutex);
    return state_->get(state_->hubs[name], [&] {
        const HubSetting hub = settings().hub(name);
        const Setting token = settings().token_for(hub);
        if (token.value.empty() && !token.source.empty()) {
            reporter_->warning(token.source);
        }
        return std::make_unique<Hub>(http(), hub.endpoint, token.value);
    });
}

std::shared_future<bool> Services::trust_mark(const std::optional<std::string>& hub_name,
                                              const std::string& owner) {
    const std::scoped_lock lock(state_->mutex);
    std::shared_future<bool>& mark = state_->marks[{hub_name, owner}];
    if (!mark.valid()) {
        mark = hub(hub_name).is_trusted(owner);
    }
    return mark;
}

const Store& Services::store(const std::optional<std::string>& hub_name) {
    const std::scoped_lock lock(state_->mutex);
    return state_->get(state_->stores[hub_name], [&] {
        return std::make_unique<Store>(settings().cache_root_for(settings().hub(hub_name)),
                                       *reporter_);
    });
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
