#include <fmt/format.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "console.hpp"
#include "http/url.hpp"
#include "hub/hub.hpp"
#include "source/services.hpp"
#include "trust/credentials.hpp"

namespace khub {
namespace {

constexpr int max_secret_bytes = 8192;
constexpr std::array ending_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};

// Global, since a signal handler has no other way to it.
termios visible_terminal;

void restore_and_end(int signal) {
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &visible_terminal);
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

/// Hides what is typed while it lives. `getpass` would also turn Ctrl-C off.
class HiddenTyping {
public:
    HiddenTyping() {
        tcgetattr(STDIN_FILENO, &visible_terminal);
        for (std::size_t i = 0; i < ending_signals.size(); ++i) {
            handlers_[i] = std::signal(ending_signals[i], restore_and_end);
        }
        termios hidden = visible_terminal;
        hidden.c_lflag = (hidden.c_lflag & ~static_cast<tcflag_t>(ECHO)) | ECHONL;
        tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
    }
    HiddenTyping(const HiddenTyping&) = delete;
    HiddenTyping& operator=(const HiddenTyping&) = delete;

    ~HiddenTyping() {
        tcsetattr(STDIN_FILENO, TCSANOW, &visible_terminal);
        for (std::size_t i = 0; i < ending_signals.size(); ++i) {
            std::signal(ending_signals[i], handlers_[i]);
        }
    }

private:
    std::array<void (*)(int), ending_signals.size()> handlers_{};
};

/// The first line of stdin. On a terminal it is asked for with `prompt`, and not shown.
std::string read_secret_line(const std::string& prompt) {
    std::optional<HiddenTyping> hidden;
    if (isatty(STDIN_FILENO) != 0) {
        hidden.emplace();
        std::fputs(printable(prompt).c_str(), stderr);
    }
    std::array<char, max_secret_bytes + 2> buffer{};
    if (std::fgets(buffer.data(), static_cast<int>(buffer.size()), stdin) == nullptr) {
        return {};
    }
    std::string line = buffer.data();
    if (line.size() > max_secret_bytes && !line.ends_with('\n')) {
        throw Error(Errc::usage, "the line on stdin is too long for a token");
    }
    return line;
}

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
        const TokenSetting present = settings.token_for(hub);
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

void define_auth_login(Command& root) {
    root.add_to_group("auth", "login", "Store a token for a hub, from stdin or KHUB_TOKEN")
        .example("khub auth login --hub https://kernels.example.com < token.txt")
        .action = run_auth_login;
}

int run_auth_logout(Services& services, Console& console) {
    const Settings& settings = services.settings();
    const HubSetting hub = settings.hub();
    const std::string origin = Url::parse(hub.endpoint).origin();
    const bool removed = Credentials(settings.config_folder()).remove(origin);

    console.result(Value::object({{"hub", origin}, {"removed", removed}}));
    console.line(removed ? fmt::format("removed the token for {}", origin)
                         : fmt::format("no token is stored for {}", origin));
    if (const TokenSetting other = settings.token_for(hub); !other.value.empty()) {
        console.note(fmt::format("This hub still gets a token from {}", other.source));
    }
    return 0;
}

void define_auth_logout(Command& root) {
    root.add_to_group("auth", "logout", "Remove the stored token of a hub")
        .example("khub auth logout --hub https://kernels.example.com")
        .action = run_auth_logout;
}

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

void define_auth_whoami(Command& root) {
    root.add_to_group("auth", "whoami", "Show whom a hub takes you for")
        .example("khub auth whoami")
        .action = run_auth_whoami;
}

}  // namespace

void define_auth(Command& root) {
    define_auth_login(root);
    define_auth_logout(root);
    define_auth_whoami(root);
}

}  // namespace khub
