#include "hub/answers.hpp"

#include <fmt/format.h>

#include "base/bounds.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"
#include "format/fields.hpp"
#include "http/url.hpp"

namespace khub {
namespace {

constexpr std::size_t max_error_text_bytes = 500;
constexpr std::size_t max_hub_branches = 10'000;

std::vector<HubRef> read_ref_list(const std::vector<Value>& items) {
    std::vector<HubRef> refs;
    for (const Value& item : items) {
        refs.push_back({item.at("name").as_string(), read_commit(item.at("targetCommit"))});
    }
    return refs;
}

RepoFile read_file_entry(const Value& entry) {
    RepoFile file{entry.at("path").as_string(), entry.at("size").as_size(),
                  read_hex(entry.at("oid"), 40)};
    if (const Value* lfs = entry.find("lfs")) {
        file.lfs_sha256 = read_hex(lfs->at("oid"), 64);
    }
    return file;
}

std::string message_in_body(const std::string& body) {
    try {
        return parse_json(body, "the answer").optional_string("error").value_or("");
    } catch (const Error&) {
        return {};
    }
}

std::string source_of(const HttpResponse& response) {
    const auto url = Url::try_parse(response.url);
    return url ? url->without_query() : "the hub";
}

Error web_page_error(const HttpResponse& response) {
    return Error(Errc::network, fmt::format("{} answered with a web page", source_of(response)))
        .with_hint("check the hub's address; a proxy or the network may want a login");
}

}  // namespace

void refuse_web_page(const HttpResponse& head) {
    if (head.header("content-type").value_or("").starts_with("text/html") && !head.header("etag")) {
        throw web_page_error(head);
    }
}

HubRefs read_hub_refs(const Value& answer) {
    require_at_most(max_hub_branches, answer, {"branches"});
    return {read_ref_list(answer.at("branches").items()),
            read_ref_list(answer.items_or_empty("tags"))};
}

HubTree read_tree_page(const Value& answer, std::string_view folder) {
    const std::string prefix = folder.empty() ? "" : fmt::format("{}/", folder);
    HubTree page;
    for (const Value& entry : answer.items()) {
        const std::string& path = entry.at("path").as_string();
        require_safe_relative_path(path, "a listing");
        if (!path.starts_with(prefix)) {
            throw entry.error(fmt::format("`{}` is not in the folder `{}`", path, folder));
        }
        const std::string& type = entry.at("type").as_string();
        if (type == "file") {
            page.files.push_back(read_file_entry(entry));
        } else if (type == "directory") {
            page.folders.push_back(path);
        }
    }
    return page;
}

HubRepoInfo read_repo_info(const Value& answer) {
    return {RepoId::parse(answer.at("id").as_string()), answer};
}

HubAccount read_hub_account(const Value& answer) {
    HubAccount account{answer.at("name").as_string(), {}, answer};
    for (const Value& organization : answer.items_or_empty("orgs")) {
        account.organizations.push_back(organization.at("name").as_string());
    }
    return account;
}

std::string hub_error_text(const HttpResponse& response) {
    std::string text = message_in_body(response.body);
    if (text.empty()) {
        text = response.header("x-error-message").value_or("");
    }
    // On one line, so that it cannot pose as khub's own hint.
    return replace_all(text.substr(0, max_error_text_bytes), "\n", " ");
}

Value parse_hub_json(const HttpResponse& response) {
    try {
        return parse_json(response.body, source_of(response));
    } catch (const Error& error) {
        if (trim(response.body).starts_with('<')) {
            throw web_page_error(response);
        }
        throw error.with_code(Errc::network).with_context("cannot read the hub's answer");
    }
}

}  // namespace khub
