#include "settings/settings.hpp"

#include <unistd.h>

#include "base/encoding.hpp"
#include "base/process.hpp"
#include "base/toml.hpp"
#include "format/fields.hpp"
#include "http/url.hpp"
#include "hub/hub.hpp"
#include "trust/credentials.hpp"

namespace khub {
namespace {

Value table_at(const Value& document, const Strings& keys) {
    const Value* table = &document;
    for (const std::string& key : keys) {
        table = table->find(key);
        if (table == nullptr) {
            return {};
        }
    }
    static_cast<void>(table->members());
    return *table;
}

}  // namespace

std::optional<ProjectSource> ProjectSource::open(const fs::path& folder) {
    ProjectSource source{.folder = folder, .file = folder / "pyproject.toml"};
    // Parse `pyproject.toml` only if it may concern khub, so that an unrelated, invalid file in a
    // parent folder does no harm. A NUL suggests UTF-16, which the parser reports.
    if (const auto text = read_file_if_exists(source.file);
        text && (contains(*text, "khub") || contains(*text, "kernels") ||
                 contains(*text, std::string(1, '\0')))) {
        const Value document = parse_toml(*text, source.file.native());
        source.tables = table_at(document, {"tool", "khub"});
        source.kernels_table = table_at(document, {"tool", "kernels", "dependencies"});
    }
    if (const auto text = read_file_if_exists(folder / "khub.toml")) {
        if (!source.tables.is_null()) {
            throw source.tables.error("`[tool.khub]` and `khub.toml` both describe this project")
                .with_hint("keep one of the two");
        }
        source.file = folder / "khub.toml";
        source.tables = parse_toml(*text, source.file.native());
    }
    if (!source.tables.is_null()) {
        require_first_format(source.tables, "this project file");
    }
    if (source.tables.is_null() && source.kernels_table.is_null()) {
        return std::nullopt;
    }
    return source;
}

std::optional<ProjectSource> ProjectSource::find(const fs::path& folder) {
    for (fs::path place = folder;; place = place.parent_path()) {
        auto source = open(place);
        if (source || place == place.parent_path()) {
            return source;
        }
    }
}

namespace {

constexpr std::string_view project_hubs_folder = ".khub-hubs";

std::optional<Setting> from_variables(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        if (const auto value = get_nonempty_variable(name)) {
            return Setting{*value, name};
        }
    }
    return std::nullopt;
}

bool is_true(const std::optional<Setting>& setting) {
    return setting && contains(Strings{"1", "on", "yes", "true"}, to_lower(setting->value));
}

/// Expands `~` and `$NAME`, as Hugging Face's client does in its paths.
fs::path expand_path(std::string_view text) {
    std::string path;
    if (text == "~" || text.starts_with("~/")) {
        path = home_folder();
        text.remove_prefix(1);
    }
    for (auto at = text.find('$'); at != std::string_view::npos; at = text.find('$')) {
        const bool braced = text.substr(at + 1).starts_with('{') && contains(text.substr(at), "}");
        const std::size_t start = at + (braced ? 2 : 1);
        const std::size_t end = std::min(
            text.size(),
            braced ? text.find('}', start)
                   : text.find_first_not_of(
                         "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_", start));
        const std::size_t after = end + (braced ? 1 : 0);
        const auto value = get_variable(std::string(text.substr(start, end - start)).c_str());
        path.append(text.substr(0, at))
            .append(value.value_or(std::string(text.substr(at, after - at))));
        text.remove_prefix(after);
    }
    return path.append(text);
}

fs::path xdg_folder(const char* variable, const char* in_home) {
    const auto folder = get_nonempty_variable(variable);
    return folder ? fs::path(*folder) : home_folder() / in_home;
}

fs::path hugging_face_home() {
    const auto home = get_nonempty_variable("HF_HOME");
    return home ? expand_path(*home) : xdg_folder("XDG_CACHE_HOME", ".cache") / "huggingface";
}

TokenSetting hugging_face_token() {
    if (is_true(from_variables({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) {
        return {};
    }
    if (const auto resource = from_variables({"HF_OIDC_RESOURCE"})) {
        return {resource->value, resource->source, TokenKind::oidc};
    }
    if (const auto token = from_variables({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) {
        return {token->value, token->source, TokenKind::variable};
    }
    const auto named = get_nonempty_variable("HF_TOKEN_PATH");
    const fs::path file = named ? expand_path(*named) : hugging_face_home() / "token";
    // In a shared `HF_HOME`, the token file may belong to another user and be unreadable.
    return access(file.c_str(), R_OK) == 0 ? TokenSetting{read_file(file), file, TokenKind::login}
                                           : TokenSetting{};
}

std::string normalized_endpoint(const Setting& url) {
    try {
        return Url::parse(trim(url.value)).as_base();
    } catch (const Error& error) {
        const Error named = error.with_context(url.source);
        throw contains(url.value, "@")
            ? named.with_hint("give a token with `khub auth login` or in `KHUB_TOKEN`")
            : named;
    }
}

/// A member of the config's `[hubs]` is a URL, or a table that holds one.
const std::string& url_of(const Value& hub) {
    return (hub.is_object() ? hub.at("url") : hub).as_string();
}

Value read_config(const fs::path& file) {
    // Containers often run with an inaccessible `HOME`, which counts as having no config.
    if (!path_exists(file)) {
        return Value::object();
    }
    Value config = parse_toml(read_file(file), file.native());
    require_first_format(config, "this config");
    config.refuse_unknown_keys({"format", "hub", "cache", "offline", "catalogs", "hubs", "trust"});
    for (const Value& hub : config.members_or_empty("hubs")) {
        if (hub.is_object()) {
            hub.refuse_unknown_keys({"url", "plain-http"});
        }
    }
    return config;
}

}  // namespace

Settings::Settings(GlobalOptions options, fs::path working_folder)
    : options_(std::move(options)),
      hub_from_flag_(options_.hub.has_value()),
      cache_from_flag_(options_.cache.has_value()),
      working_folder_(std::move(working_folder)),
      config_folder_(xdg_folder("XDG_CONFIG_HOME", ".config") / "khub"),
      config_(read_config(config_file())),
      project_(ProjectSource::find(working_folder_)) {
    const auto fill = [](std::optional<std::string>& option, const char* variable) {
        if (!option) {
            option = get_nonempty_variable(variable);
        }
    };
    if (options_.cache == "") {
        throw Error(Errc::usage, "`--cache` needs a folder, and was given an empty name");
    }
    fill(options_.hub, "KHUB_HUB");
    fill(options_.cache, "KHUB_CACHE");
    fill(options_.python, "KHUB_PYTHON");
    fill(options_.backend, "KHUB_BACKEND");
    fill(options_.trusted_root, "KHUB_TRUSTED_ROOT");
    if (const auto target = get_nonempty_variable("KHUB_TARGET");
        target && options_.targets.empty()) {
        options_.targets = {*target};
    }
}

fs::path Settings::memo_folder() {
    return xdg_folder("XDG_CACHE_HOME", ".cache") / "khub";
}

const Value* Settings::in_project(std::string_view key) const {
    return project_ && !project_->tables.is_null() ? project_->tables.find(key) : nullptr;
}

std::optional<Setting> Settings::users_hub_choice(bool overrides_only) const {
    if (options_.hub) {
        return Setting{*options_.hub, hub_from_flag_ ? "--hub" : "KHUB_HUB"};
    }
    if (overrides_only) {
        return std::nullopt;
    }
    if (const auto hub = config_.optional_string("hub")) {
        return Setting{*hub, config_file()};
    }
    return from_variables({"HF_ENDPOINT"})
        .value_or(Setting{std::string(default_hub_endpoint), "default"});
}

HubSetting Settings::resolve_hub(const Setting& choice, bool by_user) const {
    if (contains(choice.value, "://")) {
        return {normalized_endpoint(choice), choice.source, by_user};
    }
    Strings names;
    for (const Value* hubs : {config_.find("hubs"), in_project("hubs")}) {
        if (hubs == nullptr) {
            continue;
        }
        const bool is_users = hubs == config_.find("hubs");
        for (const Value& hub : hubs->members()) {
            if (to_lower(hub.key()) == to_lower(choice.value)) {
                const std::string file = is_users ? config_file() : project_->file;
                return {normalized_endpoint({url_of(hub), file}),
                        fmt::format("{}, as `{}` in {}", choice.source, hub.key(), file), is_users};
            }
            names.push_back(hub.key());
        }
    }
    const std::string suggestion = did_you_mean(choice.value, names);
    throw Error(Errc::invalid_input, fmt::format("{}: `{}` is neither a URL nor the name of a hub",
                                                 choice.source, choice.value))
        .with_hint(suggestion.empty()
                       ? "give a URL that starts with `https://`, or list the name under `[hubs]`"
                       : suggestion);
}

HubSetting Settings::hub(const std::optional<std::string>& name) const {
    const Value* projects_default = in_project("hub");
    HubSetting hub;
    if (name) {
        hub = resolve_hub({*name, project_ ? project_->file.native() : "the project"}, false);
    } else if (projects_default != nullptr && !users_hub_choice(true)) {
        hub = resolve_hub({projects_default->as_string(), project_->file}, false);
    } else {
        hub = resolve_hub(*users_hub_choice(false), true);
    }
    if (!hub.known_to_user) {
        const HubSetting users = resolve_hub(*users_hub_choice(false), true);
        hub.known_to_user = users.known_to_user && users.endpoint == hub.endpoint;
        for (const Value& named : config_.members_or_empty("hubs")) {
            hub.known_to_user |=
                normalized_endpoint({url_of(named), config_file()}) == hub.endpoint;
        }
    }
    return hub;
}

std::optional<std::string> Settings::endpoint_in_project(
    const std::optional<std::string>& name) const {
    const Value* projects_default = in_project("hub");
    if (!project_ || (!name && projects_default == nullptr)) {
        return std::nullopt;
    }
    const std::string& choice = name ? *name : projects_default->as_string();
    if (contains(choice, "://")) {
        return normalized_endpoint({choice, project_->file});
    }
    if (const Value* hubs = in_project("hubs")) {
        for (const Value& hub : hubs->members()) {
            if (to_lower(hub.key()) == to_lower(choice)) {
                return normalized_endpoint({url_of(hub), project_->file});
            }
        }
    }
    return std::nullopt;
}

bool Settings::token_may_travel_to(const std::string& endpoint) const {
    const Url url = Url::parse(endpoint);
    bool allowed = url.is_https() || url.is_loopback();
    for (const Value& hub : config_.members_or_empty("hubs")) {
        allowed |= hub.is_object() && hub.optional_bool("plain-http").value_or(false) &&
                   Url::parse(url_of(hub)).origin() == url.origin();
    }
    return allowed;
}

TokenSetting Settings::token_for(const HubSetting& hub) const {
    const std::string origin = Url::parse(hub.endpoint).origin();
    const HubSetting users = resolve_hub(*users_hub_choice(false), true);
    const auto hugging_face = Url::try_parse(get_nonempty_variable("HF_ENDPOINT").value_or(""));

    TokenSetting token;
    const Credentials credentials(config_folder_);
    if (const auto own = from_variables({"KHUB_TOKEN"});
        own && users.known_to_user && Url::parse(users.endpoint).origin() == origin) {
        token = {own->value, own->source};
    } else if (const auto stored = credentials.token_for(origin)) {
        token = {*stored, credentials.file()};
    } else if (origin == (hugging_face ? hugging_face->origin() : default_hub_endpoint) ||
               origin == default_hub_endpoint) {
        token = hugging_face_token();
    }
    token.value = std::string(trim(token.value));
    if (!token.value.empty() && !token_may_travel_to(hub.endpoint)) {
        return {"", fmt::format("the token from {} is not sent over plain HTTP; allow that with "
                                "`plain-http = true` under `[hubs]` in {}",
                                token.source, config_file().native())};
    }
    return token.value.empty() ? TokenSetting{} : token;
}

Setting Settings::cache() const {
    if (options_.cache) {
        // Expand `~` here: the shell does not in `--cache=~/x`, nor does a Dockerfile's `ENV`.
        const std::string& named = *options_.cache;
        const bool in_home = named == "~" || named.starts_with("~/");
        return {(working_folder_ / (in_home ? home_folder().native() + named.substr(1) : named))
                    .lexically_normal(),
                cache_from_flag_ ? "--cache" : "KHUB_CACHE"};
    }
    if (const auto cache = config_.optional_string("cache")) {
        return {config_folder_ / expand_path(*cache), config_file()};
    }
    if (const auto cache =
            from_variables({"KERNELS_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"})) {
        return {working_folder_ / expand_path(cache->value), cache->source};
    }
    return {working_folder_ / hugging_face_home() / "hub",
            get_nonempty_variable("HF_HOME") ? "HF_HOME" : "default"};
}

fs::path Settings::cache_root_for(const HubSetting& hub) const {
    const fs::path root = cache().value;
    return hub.known_to_user ? root : project_hub_root(root, hub.endpoint);
}

fs::path Settings::project_hub_root(const fs::path& cache, const std::string& endpoint) {
    return cache / project_hubs_folder / percent_encode(endpoint);
}

std::vector<fs::path> Settings::cache_roots() const {
    std::vector<fs::path> roots = {cache().value};
    for (const std::string& name : list_folder(roots[0] / project_hubs_folder)) {
        roots.push_back(roots[0] / project_hubs_folder / name);
    }
    return roots;
}

std::optional<std::string> Settings::offline() const {
    if (options_.offline) {
        return "--offline";
    }
    auto setting = from_variables({"KHUB_OFFLINE"});
    if (setting && !is_true(setting) &&
        !contains(Strings{"0", "off", "no", "false"}, to_lower(setting->value))) {
        throw Error(Errc::usage, fmt::format("KHUB_OFFLINE is `{}`, not 1 or 0", setting->value));
    }
    if (const auto offline = config_.optional_bool("offline"); offline && !setting) {
        setting = {*offline ? "1" : "0", config_file()};
    }
    if (!setting) {
        setting = from_variables({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
    }
    return is_true(setting) ? std::optional(setting->source) : std::nullopt;
}

std::vector<fs::path> Settings::catalog_files() const {
    std::vector<fs::path> files;
    for (const std::string& file : config_.strings_or_empty("catalogs")) {
        files.push_back(config_folder_ / expand_path(file));
    }
    if (const Value* catalogs = in_project("catalogs")) {
        for (const std::string& file : catalogs->as_strings()) {
            files.push_back(project_->folder / file);
        }
    }
    files.insert(files.end(), options_.catalogs.begin(), options_.catalogs.end());
    return files;
}

TrustOptions Settings::trust_options() const {
    TrustOptions trust{.trust_all = options_.trust, .trusted_root = options_.trusted_root};
    if (const Value* table = config_.find("trust")) {
        trust.sources.push_back({*table, config_folder_});
    }
    if (const Value* table = in_project("trust")) {
        trust.sources.push_back({*table, project_->folder});
    }
    return trust;
}

Value Settings::named_targets() const {
    const Value* targets = in_project("targets");
    return targets != nullptr ? *targets : Value::object();
}

}  // namespace khub
