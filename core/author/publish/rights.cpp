#include "author/publish/rights.hpp"

#include <fmt/format.h>

namespace khub {
namespace {

std::string login_hint(const Hub& hub) {
    return fmt::format(
        "store a token that may write: `khub auth login --hub {}`, or set KHUB_TOKEN",
        shell_quote(hub.endpoint()));
}

bool is_read_only(const HubAccount& account) {
    const Value* auth = account.document.find("auth");
    const Value* token = auth != nullptr ? auth->find("accessToken") : nullptr;
    return token != nullptr && token->optional_string("role") == "read";
}

}  // namespace

void require_write_token(const Hub& hub) {
    if (!hub.has_token()) {
        throw Error(Errc::unauthorized, fmt::format("writing to {} needs a token", hub.endpoint()))
            .with_hint(login_hint(hub));
    }
    if (const HubAccount account = hub.whoami().get(); is_read_only(account)) {
        throw Error(Errc::unauthorized,
                    fmt::format("the token of `{}` may only read {}", account.name, hub.endpoint()))
            .with_hint(login_hint(hub));
    }
}

Error with_ways_to_write(const Error& error, const Hub& hub, const RepoId& repo,
                         bool is_pull_request) {
    if (error.code() != Errc::unauthorized || !error.hint().empty()) {
        return error;
    }
    return error.with_hint(
        fmt::format("use a token that may write to `{}` (`khub auth login --hub {}`){}",
                    repo.owner(), shell_quote(hub.endpoint()),
                    is_pull_request ? "" : ", or propose the change with `--create-pr`"));
}

void create_kernel_repo(const HubWriter& writer, bool is_private) {
    try {
        writer.create_repo(is_private);
    } catch (const Error& error) {
        if (error.code() != Errc::unauthorized || !error.hint().empty()) {
            throw;
        }
        throw error
            .with_note(fmt::format("the token may not create kernel repositories in `{}`",
                                   writer.repo().owner()))
            .with_note("nothing was uploaded")
            .with_hint(
                "use a namespace that is yours (`khub auth whoami`, then `--repo-id OWNER/NAME`); "
                "on huggingface.co, ask kernels-community for the approval that kernel publishers "
                "need; or host the kernel yourself with `khub serve DIR` and `--hub URL`");
    }
}

}  // namespace khub
