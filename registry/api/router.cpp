#include <fmt/format.h>

#include <cerrno>
#include <chrono>

#include "api/routes.hpp"
#include "common/log.hpp"
#include "pages/pages.hpp"

namespace khub::registry {
namespace {

/// Matches one part of a path against `literal`, `{name}` or `{name}suffix`.
bool fits(std::string_view pattern, std::string_view part) {
    if (!pattern.starts_with('{')) {
        return pattern == part;
    }
    if (pattern == "{type}") {
        return part == "kernels" || part == "models";
    }
    if (pattern == "{owner}" && is_reserved_namespace(part)) {
        return false;
    }
    const auto suffix = pattern.substr(pattern.find('}') + 1);
    return part.size() > suffix.size() && part.ends_with(suffix);
}

bool takes_rest(std::string_view pattern) {
    return pattern.ends_with("...}");
}

bool fits(const Strings& pattern, const Strings& path) {
    const bool open_ended = takes_rest(pattern.back());
    const auto fixed = pattern.size() - (open_ended ? 1 : 0);
    if (path.size() < fixed || (!open_ended && path.size() > fixed)) {
        return false;
    }
    for (std::size_t index = 0; index < fixed; ++index) {
        if (!fits(pattern[index], path[index])) {
            return false;
        }
    }
    return true;
}

void capture(const Strings& pattern, const Strings& path, Call& call) {
    for (std::size_t index = 0; index < pattern.size(); ++index) {
        const std::string_view part = pattern[index];
        if (takes_rest(part)) {
            const Strings rest(path.begin() + static_cast<std::ptrdiff_t>(index), path.end());
            call.parameters.emplace_back(part.substr(1, part.find('.') - 1), join(rest, "/"));
        } else if (part.starts_with('{')) {
            const auto close = part.find('}');
            const auto& text = path[index];
            call.parameters.emplace_back(part.substr(1, close - 1),
                                         text.substr(0, text.size() - (part.size() - close - 1)));
        }
    }
}

/// Converts the current exception into a refusal for the client. Details meant only for the
/// operator go to the log.
Refusal current_refusal() {
    try {
        throw;
    } catch (const Refusal& refusal) {
        return refusal;
    } catch (const Error& error) {
        if (error.code() == Errc::invalid_input) {
            return {400, error.message()};
        }
        log_line("error: " + error.message());
        if (error.os_code() == ENOSPC || error.os_code() == EDQUOT || error.os_code() == EFBIG) {
            return {507, "the registry's storage is full"};
        }
        if (error.code() == Errc::network) {
            return {503, "the registry cannot reach its storage"};
        }
    } catch (const std::exception& error) {
        log_line(fmt::format("error: {}", error.what()));
    }
    return {500, "the registry failed; its log says why"};
}

Refusal busy(std::string_view with) {
    return Refusal(503, fmt::format("the registry has too many {}", with))
        .with_header("Retry-After", "1");
}

class RoutedExchange final : public Exchange {
public:
    RoutedExchange(const Router& router, Registry& registry, Request request,
                   const Server::Admit& admit)
        : call_(registry, std::move(request)), limit_(registry.options.max_request_bytes) {
        ++registry.metrics.requests_in_flight;
        attempt([&] {
            route_ = &router.match(call_);
            call_.query = Form(call_.request.query);
            pass_gate();
            token_id_ = call_.token() ? call_.token()->id : "";
        });
        if (!admit(token_id_)) {
            refusal_ = busy("connections");
        }
        attempt([&] {
            if (route_->open != nullptr) {
                receiver_ = route_->open(call_);
                limit_ = receiver_->limit();
                if (to_lower(call_.request.header("content-encoding")) == standard_zstd.name) {
                    unpacker_.emplace(standard_zstd, limit_, [this](std::string_view bytes) {
                        receiver_->receive(bytes);
                    });
                }
            }
            check_size(call_.request.content_length().value_or(0));
        });
    }

    ~RoutedExchange() override { call_.registry.anonymous_body_bytes -= charged_; }

    [[nodiscard]] bool is_refused() const override { return refusal_.has_value(); }

    bool receive(std::string_view bytes) override {
        received_ += bytes.size();
        attempt([&] {
            check_size(received_);
            if (unpacker_) {
                unpack([&] { unpacker_->feed(bytes); });
            } else if (receiver_) {
                receiver_->receive(bytes);
            } else {
                charge_for_body();
                call_.body += bytes;
            }
        });
        return received_ <= limit_ + max_discarded_bytes;
    }

    Response respond() override {
        Response response;
        if (unpacker_) {
            attempt([&] { unpack([&] { unpacker_->finish(); }); });
            unpacker_.reset();
        }
        attempt([&] { response = receiver_ ? receiver_->finish() : route_->answer(call_); });
        receiver_.reset();
        if (refusal_) {
            const bool is_page = route_ != nullptr && route_->gate == Gate::browser;
            response = is_page ? render_refusal(call_, *refusal_) : Response::of_refusal(*refusal_);
        }
        response.headers.emplace_back("X-Content-Type-Options", "nosniff");
        response.headers.emplace_back(extensions_header, extensions_version);
        status_ = response.status;
        sent_ = call_.request.method == "HEAD" ? 0 : response.size;
        return response;
    }

    void ended(bool delivered) override {
        const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began_;
        const auto sent = delivered ? sent_ : 0;
        auto& metrics = call_.registry.metrics;
        --metrics.requests_in_flight;
        metrics.received_bytes += received_;
        metrics.sent_bytes += sent;
        metrics.count_request(route_ != nullptr ? route_->name : "none", status_, took.count());
        // The query is left out, since it may hold an upload's signature.
        const auto& request = call_.request;
        const auto user = call_.known_user();
        log_line(fmt::format("{} {} {} {} {} in={} out={} ms={:.1f}{}", request.address,
                             user.empty() ? "-" : user, request.method, request.path, status_,
                             received_, sent, took.count() * 1000, delivered ? "" : " broken"));
    }

private:
    template <typename Step>
    void attempt(const Step& step) {
        if (refusal_) {
            return;
        }
        try {
            step();
        } catch (...) {
            refusal_ = current_refusal();
            // Drop the receiver's temporary files at once, because the failure may be a full disk.
            receiver_.reset();
        }
    }

    /// Runs `step`, and turns a decompression error into a 400, because a bad body is the client's
    /// fault.
    template <typename Step>
    static void unpack(const Step& step) {
        try {
            step();
        } catch (const Error& error) {
            throw error.code() == Errc::integrity ? error.with_code(Errc::invalid_input) : error;
        }
    }

    /// Bodies are buffered in memory, so large bodies from clients without a token share one memory
    /// budget.
    void charge_for_body() {
        constexpr std::uint64_t small_body = std::uint64_t{64} << 10;
        constexpr std::uint64_t largest_at_once = 16;
        if (!token_id_.empty() || received_ <= small_body) {
            return;
        }
        const auto more = received_ - std::exchange(charged_, received_);
        auto& total = call_.registry.anonymous_body_bytes;
        if ((total += more) > largest_at_once * limit_) {
            total -= std::exchange(charged_, 0);
            std::string().swap(call_.body);
            throw busy("large requests without a token");
        }
    }

    void pass_gate() {
        if (route_->gate == Gate::ticket) {
            redeem_upload_url(call_);
        } else if (route_->gate == Gate::token) {
            call_.require_token();
        } else if (route_->gate != Gate::open && call_.registry.options.is_private &&
                   !call_.token()) {
            throw Refusal(401, "this registry needs a token", "RepoNotFound");
        }
    }

    void check_size(std::uint64_t size) const {
        if (size > limit_) {
            throw Refusal(413, fmt::format("the request's body may have up to {} bytes", limit_));
        }
    }

    // nginx's code for a client that left before it was answered.
    static constexpr int unanswered = 499;

    Call call_;
    const Route* route_ = nullptr;
    std::unique_ptr<Receiver> receiver_;
    std::optional<ZstdReader> unpacker_;
    std::optional<Refusal> refusal_;
    std::uint64_t limit_;
    std::string token_id_;
    std::uint64_t charged_ = 0;
    std::uint64_t received_ = 0;
    std::uint64_t sent_ = 0;
    int status_ = unanswered;
    std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace

Router::Router(Registry& registry) : registry_(registry) {
    const std::vector<Routes> groups{listing_routes(),      account_routes(), repo_routes(),
                                     commit_routes(),       lfs_routes(),     download_routes(),
                                     pull_request_routes(), search_routes(),  operator_routes(),
                                     pack_routes(),         page_routes()};
    for (const auto& group : groups) {
        for (const auto& route : group) {
            const auto pattern = replace_all(route.pattern, "{api}", "/api/{type}/{owner}/{name}");
            add(route, replace_all(pattern, "{web}", "/{type}/{owner}/{name}"));
            if (contains(pattern, "{web}")) {
                add(route, replace_all(pattern, "{web}", "/{owner}/{name}"));
            }
        }
    }
}

void Router::add(const Route& route, std::string_view pattern) {
    entries_.push_back({route, split(pattern.substr(1), '/')});
}

const Route& Router::match(Call& call) const {
    const auto path = decode_path(call.request.path);
    const std::string_view method =
        call.request.only_reads() ? std::string_view("GET") : call.request.method;
    Strings allowed;
    for (const auto& [route, parts] : entries_) {
        if (!fits(parts, path)) {
            continue;
        }
        if (route.method == method) {
            capture(parts, path, call);
            return route;
        }
        add_unique(allowed, std::string(route.method));
    }
    if (allowed.empty()) {
        throw Refusal(404, "this registry has no such route");
    }
    throw Refusal(405, fmt::format("this route takes {}", join(allowed, " or ")))
        .with_header("Allow", join(allowed, ", "));
}

std::unique_ptr<Exchange> Router::open(Request request, const Server::Admit& admit) const {
    return std::make_unique<RoutedExchange>(*this, registry_, std::move(request), admit);
}

}  // namespace khub::registry
