#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "http/url.hpp"
#include "source/services.hpp"
#include "trust/credentials.hpp"

namespace khub {
namespace {

int run_auth_logout(Services& services, Console& console) {
    const Settings& settings = services.settings();
    const HubSetting hub = settings.hub();
    const std::string origin = Url::parse(hub.endpoint).origin();
    const bool removed = Credentials(settings.config_folder()).remove(origin);

    console.result(Value::object({{"hub", origin}, {"removed", removed}}));
    console.line(removed ? fmt::format("removed the token for {}", origin)
                         : fmt::format("no token is stored for {}", origin));
    if (const Setting other = settings.token_for(hub); !other.value.empty()) {
        console.note(fmt::format("This hub still gets a token from {}", other.source));
    }
    return 0;
}

}  // namespace

void define_auth_logout(Command& root) {
    root.add_to_group("auth", "logout", "Remove the stored token of a hub")
        .example("khub auth logout --hub https://kernels.example.com")
        .action = run_auth_logout;
}

}  // namespace khub
