#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "hub/hub.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

int run_auth_whoami(Services& services, Console& console) {
    const Settings& settings = services.settings();
    const Hub& hub = services.hub();
    if (!hub.has_token()) {
        throw Error(Errc::unauthorized, fmt::format("there is no token for {}", hub.endpoint()))
            .with_hint(fmt::format("run `khub auth login --hub {}`", shell_quote(hub.endpoint())));
    }
    const std::string source = settings.token_for(settings.hub()).source;
    const HubAccount account = hub.whoami().get();

    console.result(Value::object({{"hub", hub.endpoint()},
                                  {"user", account.name},
                                  {"organizations", account.organizations},
                                  {"token_source", source}}));
    console.line(fmt::format("{} on {}", account.name, hub.endpoint()));
    if (!account.organizations.empty()) {
        console.line("  organizations: " + join(account.organizations, ", "));
    }
    console.line("  token from: " + source);
    return 0;
}

}  // namespace

void define_auth_whoami(Command& root) {
    root.add_to_group("auth", "whoami", "Show whom a hub takes you for")
        .example("khub auth whoami")
        .action = run_auth_whoami;
}

}  // namespace khub
