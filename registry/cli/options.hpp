#pragma once

#include <array>
#include <string_view>

// `khub serve` reads this file too, so that it takes exactly the server's options.

namespace khub::registry {

struct OptionSpec {
    /// `--listen`, or `DIR` for a required positional argument.
    std::string_view name;
    /// What stands for the value in the help; empty for a flag.
    std::string_view placeholder;
    std::string_view help;
    bool repeatable = false;
};

inline constexpr OptionSpec folder_option{"DIR", "", "The registry's folder"};
inline constexpr OptionSpec database_option{"--database", "URL",
                                            "Keep records in postgresql://..., not in DIR"};
inline constexpr OptionSpec blobs_option{"--blobs", "URL",
                                         "Keep files in s3://BUCKET/PREFIX, not in DIR"};

/// Kept out of `serve_options`, because `khub` already has it as a global option.
inline constexpr OptionSpec trusted_root_option{
    "--trusted-root", "FILE", "Check the signatures on pages against this Sigstore root"};

inline constexpr std::array<OptionSpec, 15> serve_options{{
    {"--listen", "HOST:PORT", "Where to listen; port 0 picks one (default 127.0.0.1:8080)"},
    {"--public-url", "URL", "The registry's URL as clients see it, behind a proxy"},
    {"--private", "", "Ask for a token on every read"},
    {"--tls-cert", "FILE", "Serve HTTPS with this PEM certificate chain"},
    {"--tls-key", "FILE", "The certificate's PEM key"},
    {"--upstream", "URL", "Mirror this hub on demand"},
    {"--refresh", "TIME", "How long a mirror trusts upstream's branch heads (default 5m)"},
    database_option,
    blobs_option,
    {"--max-file-size", "SIZE", "The largest file (default 8GiB)"},
    {"--max-commit-size", "SIZE", "The largest commit request, with inline files (default 16GiB)"},
    {"--max-request-size", "SIZE", "The largest body of any other request (default 4MiB)"},
    {"--part-size", "SIZE", "Take larger LFS files in parts of this size (default 64MiB)"},
    {"--max-connections", "N", "The most connections at once (default 4096)"},
    {"--idle-time", "TIME", "Close a connection that is silent this long (default 60s)"},
}};

}  // namespace khub::registry
