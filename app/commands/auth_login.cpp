#include <fmt/format.h>

#include <algorithm>

#include "command.hpp"
#include "console.hpp"
#include "http/url.hpp"
#include "hub/hub.hpp"
#include "secret_input.hpp"
#include "source/services.hpp"
#include "trust/credentials.hpp"

namespace khub {
namespace {

/// A token must not go, unseen, to a hub that a project chose; nor anywhere in the clear.
void require_safe_destination(const Settings& settings, const HubSetting& hub) {
    if (!hub.known_to_user) {
        throw Error(Errc::usage, fmt::format("only the project names the hub {}", hub.endpoint))
            .with_note("it comes from " + hub.source)
            .with_hint(fmt::format("if that is the hub you mean: `khub auth login --hub {}`",
                                   shell_quote(hub.endpoint)));
    }
    if (!settings.token_may_travel_to(hub.endpoint)) {
        throw Error(Errc::unauthorized,
                    fmt::format("a token would travel to {} unencrypted", hub.endpoint))
            .with_hint("use its https address, or allow plain HTTP for it in your config");
    }
}

std::string obtain_token(const Settings& settings, const HubSetting& hub) {
    std::string token(trim(read_secret_line(fmt::format("token for {}: ", hub.endpoint))));
    if (token.empty()) {
        const Setting present = settings.token_for(hub);
        token = present.source.ends_with("_TOKEN") ? present.value : "";
    }
    if (token.empty()) {
        throw Error(Errc::usage, "no token was given")
            .with_hint("pass it on stdin (`khub auth login < FILE`), or set KHUB_TOKEN");
    }
    if (!std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
        throw Error(Errc::usage, "that is not a token: it has spaces or unusual characters");
    }
    return token;
}

int run_auth_login(Services& services, Console& console) {
    const Settings& settings = services.settings();
    const HubSetting hub = settings.hub();
    require_safe_destination(settings, hub);
    const std::string token = obtain_token(settings, hub);

    std::optional<std::string> user;
    if (!settings.offline()) {
        user = Hub(services.http(), hub.endpoint, token).whoami().get().name;
    }
    const std::string origin = Url::parse(hub.endpoint).origin();
    Credentials(settings.config_folder()).store(origin, token);

    console.result(Value::object({{"hub", origin}, {"user", user}}));
    console.line(user ? fmt::format("logged in to {} as {}", origin, *user)
                      : fmt::format("stored a token for {}, without trying it", origin));
    return 0;
}

}  // namespace

void define_auth_login(Command& root) {
    root.add_to_group("auth", "login", "Store a token for a hub, from stdin or KHUB_TOKEN")
        .example("khub auth login --hub https://kernels.example.com < token.txt")
        .action = run_auth_login;
}

}  // namespace khub
