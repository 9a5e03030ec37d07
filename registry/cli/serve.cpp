#include <fmt/format.h>

#include <csignal>
#include <cstdio>

#include "api/routes.hpp"
#include "base/atomic_file.hpp"
#include "base/process.hpp"
#include "cli/commands.hpp"
#include "common/log.hpp"
#include "http/url.hpp"

namespace khub::registry {
namespace {

using namespace std::chrono_literals;

constexpr auto shutdown_patience = 30s;

RegistryOptions read_registry_options(const Arguments& arguments) {
    RegistryOptions options;
    options.storage = arguments.storage();
    options.is_private = arguments.has("--private");
    options.uses_tls = arguments.has("--tls-cert");
    options.trusted_root = sigstore::TrustedRoot::load(
        arguments.has("--trusted-root") ? std::optional<fs::path>(arguments.get("--trusted-root"))
                                        : std::nullopt);
    if (arguments.has("--public-url")) {
        options.public_url = Url::parse(arguments.get("--public-url")).as_base();
    }
    if (arguments.has("--upstream")) {
        options.mirror = {Url::parse(arguments.get("--upstream")).without_query(),
                          get_variable("KHUB_UPSTREAM_TOKEN").value_or(""),
                          parse_duration(arguments.get("--refresh", "5m"))};
    } else if (arguments.has("--refresh")) {
        throw Error(Errc::usage, "`--refresh` needs `--upstream`");
    }
    const std::map<std::string_view, std::uint64_t*> sizes{
        {"--max-file-size", &options.max_file_bytes},
        {"--max-commit-size", &options.max_commit_bytes},
        {"--max-request-size", &options.max_request_bytes},
        {"--part-size", &options.part_bytes}};
    for (const auto& [name, size] : sizes) {
        if (arguments.has(name)) {
            *size = parse_size(arguments.get(name));
        }
    }
    return options;
}

ServerOptions read_server_options(const Arguments& arguments) {
    ServerOptions options;
    options.listen = arguments.get("--listen", options.listen);
    options.tls_certificate = arguments.get("--tls-cert");
    options.tls_key = arguments.get("--tls-key");
    if (options.tls_certificate.empty() != options.tls_key.empty()) {
        throw Error(Errc::usage, "`--tls-cert` and `--tls-key` go together");
    }
    if (arguments.has("--max-connections")) {
        const auto count = parse_integer(arguments.get("--max-connections"));
        if (!count || *count < 1 || *count > 1'000'000) {
            throw Error(Errc::usage, "`--max-connections` must be a number from 1 to 1000000");
        }
        options.max_connections = static_cast<unsigned>(*count);
    }
    if (arguments.has("--idle-time")) {
        options.idle_time = std::chrono::duration_cast<std::chrono::seconds>(
            parse_duration(arguments.get("--idle-time")));
        if (options.idle_time == 0s) {
            throw Error(Errc::usage, "`--idle-time` must be at least `1s`");
        }
    }
    return options;
}

void make_first_token(Registry& registry) {
    registry.database.write([&](Sql& sql) {
        if (!sql.query("SELECT 1 FROM tokens WHERE scopes = 'admin' LIMIT 1").empty()) {
            return;
        }
        // Write the file inside the transaction, so that a failed write leaves no admin token that
        // nobody knows.
        const auto token = create_token(sql, {"operator"}, {.name = "admin", .scopes = {"admin"}});
        const auto path = registry.options.storage.folder / admin_token_file;
        replace_file(path, token.secret + '\n', 0600);
        log_line(fmt::format("wrote the admin's token to {}", path.string()));
    });
}

/// Blocks SIGINT and SIGTERM, so that only `arrives` receives them. Construct this before any
/// thread starts, so that all threads inherit the mask.
class StopSignal {
public:
    StopSignal() {
        sigemptyset(&signals_);
        sigaddset(&signals_, SIGINT);
        sigaddset(&signals_, SIGTERM);
        pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    }

    [[nodiscard]] bool arrives(std::chrono::milliseconds within) const {
        const timespec wait{within / 1s, (within % 1s) / 1ns};
        return sigtimedwait(&signals_, nullptr, &wait) > 0;
    }

private:
    sigset_t signals_{};
};

int serve(const Arguments& arguments) {
    const StopSignal stop;
    std::signal(SIGPIPE, SIG_IGN);
    const auto server_options = read_server_options(arguments);
    Registry registry(read_registry_options(arguments));
    make_first_token(registry);

    const Router router(registry);
    Server server(server_options, [&](Request request, const Server::Admit& admit) {
        return router.open(std::move(request), admit);
    });
    fmt::print("{}\n", server.url());
    std::fflush(stdout);

    while (!stop.arrives(2s)) {
        try {
            registry.index.catch_up();
        } catch (const Error& error) {
            log_line("error: " + error.message());
        }
    }
    server.stop_accepting();
    registry.compressor.stop();
    log_line(fmt::format("stopping, with {} in flight",
                         count_of(server.requests_in_flight(), "request")));
    const auto deadline = std::chrono::steady_clock::now() + shutdown_patience;
    while (server.requests_in_flight() != 0 && std::chrono::steady_clock::now() < deadline &&
           !stop.arrives(10ms)) {
    }
    if (registry.mirror) {
        registry.mirror->downloads().stop();
    }
    return 0;
}

}  // namespace

Subcommand serve_command() {
    Subcommand command{"serve",
                       "Run the registry",
                       "./registry --listen 127.0.0.1:8080",
                       {folder_option, trusted_root_option},
                       serve};
    command.options.insert(command.options.end(), serve_options.begin(), serve_options.end());
    return command;
}

}  // namespace khub::registry
