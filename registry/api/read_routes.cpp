#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "api/routes.hpp"
#include "base/json.hpp"
#include "http/message.hpp"
#include "model/history.hpp"

namespace khub::registry {

// Routes that list a repository's refs, files and commits.

namespace {

constexpr std::size_t max_paths_asked = 2000;

/// Serves a cached answer, or calls `make`. `key` must include everything that the answer depends
/// on.
template <typename Make>
Response cached(Call& call, std::string key, const Make& make) {
    auto answer = call.registry.answers.find(key);
    if (!answer) {
        CachedAnswer made = make();
        const auto bytes = made.json.size();
        answer = call.registry.answers.add(std::move(key), std::move(made), bytes);
    }
    Response response;
    response.headers.emplace_back("Content-Type", "application/json");
    if (answer->next != 0) {
        response.headers.push_back(call.next_link("cursor", answer->next));
    }
    response.size = answer->json.size();
    response.text = {answer, &answer->json};
    return response;
}

/// The folders in `build` of the newest versions, by commit. A mirror tells only those that it has
/// already listed.
std::map<std::string, Strings> newest_variants(Registry& registry, const Repo& repo) {
    constexpr std::size_t newest_versions = 4;
    std::map<int, std::string, std::greater<>> commits;
    for (const auto& [ref, commit] : repo.refs) {
        if (const auto version = ref.starts_with(branch_prefix)
                                     ? version_of_branch(ref.substr(branch_prefix.size()))
                                     : std::nullopt) {
            commits[*version] = commit;
        }
    }
    std::map<std::string, Strings> variants;
    for (const auto& [version, commit] : commits | std::views::take(newest_versions)) {
        const auto snapshot = registry.history.find(registry.database, repo, commit);
        if (!snapshot || variants.contains(commit)) {
            continue;
        }
        for (const TreeEntry& entry : snapshot->tree.below("build")) {
            if (entry.is_folder && std::ranges::count(entry.path, '/') == 1) {
                variants[commit].push_back(fs::path(entry.path).filename());
            }
        }
    }
    return variants;
}

Value refs_under(const Repo& repo, std::string_view prefix,
                 const std::map<std::string, Strings>& variants = {}) {
    Value list = Value::array();
    for (const auto& [ref, commit] : repo.refs) {
        if (ref.starts_with(prefix)) {
            auto entry = Value::object(
                {{"name", ref.substr(prefix.size())}, {"ref", ref}, {"targetCommit", commit}});
            if (const auto found = variants.find(commit);
                found != variants.end() && version_of_branch(ref.substr(prefix.size()))) {
                entry.set("variants", found->second);
            }
            list.push_back(std::move(entry));
        }
    }
    return list;
}

Response refs(Call& call) {
    const auto repo = call.readable_repo();
    const bool with_requests = call.query.flag("include_prs");
    const auto variants = call.request.header(extensions_header) == extensions_version
                              ? newest_variants(call.registry, *repo)
                              : std::map<std::string, Strings>();
    auto response = cached(
        call,
        fmt::format("refs {} {} {} {}", repo->id, repo->generation, with_requests, variants.size()),
        [&] {
            auto answer = Value::object({{"branches", refs_under(*repo, branch_prefix, variants)},
                                         {"tags", refs_under(*repo, tag_prefix)},
                                         {"converts", Value::array()}});
            if (with_requests) {
                answer.set("pullRequests", refs_under(*repo, pull_request_prefix));
            }
            return CachedAnswer{to_json(answer)};
        });
    response.headers.emplace_back("Vary", extensions_header);
    return response;
}

Value describe_entry(const TreeEntry& entry) {
    auto value = Value::object({{"type", entry.is_folder ? "directory" : "file"},
                                {"path", entry.path},
                                {"oid", entry.git_id},
                                {"size", entry.size}});
    if (const auto& hash = entry.lfs_sha256) {
        value.set("lfs", Value::object({{"oid", *hash},
                                        {"size", entry.size},
                                        {"pointerSize", lfs_pointer(*hash, entry.size).size()}}));
    }
    return value;
}

Response tree(Call& call) {
    const auto repo = call.readable_repo();
    const auto snapshot = call.registry.snapshot(*repo, call.parameter("revision"));
    auto folder = call.parameter("path");
    if (folder.ends_with('/')) {
        folder.pop_back();
    }
    const auto* found = snapshot->tree.find(folder);
    if (!folder.empty() && (found == nullptr || !found->is_folder)) {
        throw Refusal(404,
                      fmt::format("`{}` has no folder `{}`", repo->name.id.to_string(), folder),
                      "EntryNotFound");
    }
    const bool recursive = call.query.flag("recursive");
    const auto start = call.query.number("cursor", 0);
    const auto limit = call.page_size();
    auto key =
        fmt::format("tree {} {} {} {} {}", snapshot->tree.root(), recursive, start, limit, folder);
    return cached(call, std::move(key), [&] {
        const auto entries = snapshot->tree.below(folder);
        Value page = Value::array();
        for (auto index = start; index < entries.size(); ++index) {
            if (recursive ||
                entries[index].path.find('/', folder.size() + 1) == std::string::npos) {
                if (page.items().size() == limit) {
                    return CachedAnswer{to_json(page), index};
                }
                page.push_back(describe_entry(entries[index]));
            }
        }
        return CachedAnswer{to_json(page)};
    });
}

Response paths_info(Call& call) {
    const auto repo = call.readable_repo();
    const auto snapshot = call.registry.snapshot(*repo, call.parameter("revision"));
    Strings paths;
    if (contains(call.request.header("content-type"), "json")) {
        const auto body = call.json();
        const auto& asked = body.at("paths");
        paths = asked.is_string() ? Strings{asked.as_string()} : asked.as_strings();
    } else {
        paths = Form(call.body).all("paths");
    }
    if (paths.size() > max_paths_asked) {
        throw Refusal(413, fmt::format("ask for up to {} paths at a time", max_paths_asked));
    }
    Value answer = Value::array();
    for (const auto& path : paths) {
        if (const auto* entry = snapshot->tree.find(path)) {
            answer.push_back(describe_entry(*entry));
        }
    }
    return Response::of_json(answer);
}

Response commits(Call& call) {
    const auto repo = call.readable_repo();
    const auto head = call.registry.snapshot(*repo, call.parameter("revision"));
    const auto limit = call.page_size(50);
    const auto page = call.query.number("p", 0);
    if (auto* mirror = call.registry.mirror_of(*repo)) {
        if (auto theirs = mirror->commits(*repo, head->commit.id, page, limit)) {
            auto response = Response::of_text(std::move(theirs->body), "application/json");
            if (contains(theirs->header("link").value_or(""), "next")) {
                response.headers.push_back(call.next_link("p", page + 1));
            }
            return response;
        }
    }
    auto found =
        list_commits(call.registry.database, repo->id, head->commit.id, page * limit, limit + 1);
    const bool has_more = found.size() > limit;
    found.resize(std::min(found.size(), limit));
    Value answer = Value::array();
    for (const auto& commit : found) {
        answer.push_back(
            Value::object({{"id", commit.id},
                           {"title", commit.title},
                           {"message", commit.message},
                           {"date", format_time(commit.created_at)},
                           {"authors", Value::array({Value::object({{"user", commit.author}})})}}));
    }
    auto response = Response::of_json(answer);
    if (has_more) {
        response.headers.push_back(call.next_link("p", page + 1));
    }
    return response;
}

}  // namespace

Routes listing_routes() {
    return {{"GET", "{api}/refs", "refs", Gate::reader, refs},
            {"GET", "{api}/tree/{revision}/{path...}", "tree", Gate::reader, tree},
            {"POST", "{api}/paths-info/{revision}", "paths-info", Gate::reader, paths_info},
            {"GET", "{api}/commits/{revision}", "commits", Gate::reader, commits}};
}

// Routes that download a file, by path or by hash.

namespace {

// A file that upstream delivers within this time is verified before it is sent, so that a failure
// can become an error response. A slower file is streamed as it arrives, so that the client does
// not time out.
constexpr std::chrono::seconds upstream_patience{3};

// How long a request waits for a compressed copy to be made before it gets the uncompressed file.
// Files above `largest_awaited_file` could not be compressed in time, so nobody waits for them.
constexpr std::chrono::seconds compression_patience{5};
constexpr std::uint64_t largest_awaited_file = std::uint64_t{512} << 20;

/// Gives the response its body, or turns it into a redirect to the blob store.
void attach_blob(BlobStore& blobs, const std::string& key, Slice slice, Response& response) {
    if (auto url = blobs.direct_url(key)) {
        response.status = 302;
        response.size = 0;
        response.headers.emplace_back("Location", std::move(*url));
    } else {
        response.source = blobs.open(key, slice);
    }
}

void attach_bytes(Registry& registry, const Repo& repo, const std::string& commit,
                  const RepoFile& file, Slice slice, Response& response) {
    auto content = find_content(registry.database, repo.id, file.content_id());
    if (!content && registry.mirror_of(repo) != nullptr) {
        auto download = registry.mirror->download(repo, commit, file);
        if (!download->wait_for(upstream_patience)) {
            response.source = Download::follow(std::move(download), slice);
            return;
        }
        content = find_content(registry.database, repo.id, file.content_id());
    }
    if (!content) {
        throw Error(Errc::io, fmt::format("`{}` lacks the content of `{}`", repo.name.to_string(),
                                          file.path));
    }
    attach_blob(registry.storage.blobs(), blob_key(content->sha256), slice, response);
}

/// The compressed copy of a file, if the client accepts it and it exists. A missing copy is queued
/// for compression, and may be waited for briefly.
std::optional<BlobInfo> compressed_copy(Call& call, const Repo& repo, const RepoFile& file) {
    auto& registry = call.registry;
    if (!gets_compressed_copy(file.size) || !call.request.accepts_coding(long_zstd.name)) {
        return std::nullopt;
    }
    const auto content = find_content(registry.database, repo.id, file.content_id());
    if (!content) {
        return std::nullopt;
    }
    const auto key = compressed_key(content->sha256);
    auto size = registry.storage.blobs().size_of(key);
    if (!size) {
        const auto made =
            registry.compressor.request(content->sha256, content->size, Compressor::Turn::last);
        if (file.size <= largest_awaited_file && call.request.header("range").empty()) {
            made.wait_for(compression_patience);
            size = registry.storage.blobs().size_of(key);
        }
    }
    return size > 0U ? std::optional(BlobInfo{key, *size}) : std::nullopt;
}

Response send_file(Call& call, const Repo& repo, const std::string& commit, const RepoFile& file) {
    const auto& request = call.request;
    const auto copy = compressed_copy(call, repo, file);
    // In HTTP, the ETag, the length and ranges all refer to the encoded bytes, here the compressed
    // copy.
    const auto size = copy ? copy->size : file.size;
    const auto etag = copy ? fmt::format(R"("{}-{}-{}")", file.content_id(), long_zstd.name, size)
                           : '"' + file.content_id() + '"';
    Response response;
    // A browser must never render a publisher's file as a page of the registry's origin.
    response.headers = {{"Content-Type", "application/octet-stream"},
                        {"Content-Disposition", "attachment"},
                        {"Content-Security-Policy", "default-src 'none'; sandbox"},
                        {"Cache-Control", "no-cache"},
                        {"Accept-Ranges", "bytes"},
                        {"ETag", etag}};
    if (gets_compressed_copy(file.size)) {
        response.headers.emplace_back("Vary", "Accept-Encoding");
    }
    if (copy) {
        response.headers.emplace_back("Content-Encoding", long_zstd.name);
    }
    if (file.lfs_sha256) {
        response.headers.emplace_back("X-Linked-Etag", '"' + file.content_id() + '"');
        response.headers.emplace_back("X-Linked-Size", std::to_string(file.size));
    }
    response.size = size;
    if (request.header("if-none-match") == etag) {
        response.status = 304;
        return response;
    }
    if (request.method == "HEAD") {
        return response;
    }

    const auto condition = request.header("if-range");
    auto* mirror = call.registry.mirror_of(repo);
    const bool may_resume = (condition.empty() || condition == etag) &&
                            (copy || mirror == nullptr || mirror->downloads().may_resume(file));
    const auto [status, slice] = read_range(may_resume ? request.header("range") : "", size);
    if (status == 416) {
        throw Refusal(416, fmt::format("the file has only {} bytes", size))
            .with_header("Content-Range", fmt::format("bytes */{}", size));
    }
    response.status = status;
    response.size = slice.length;
    if (copy) {
        attach_blob(call.registry.storage.blobs(), copy->key, slice, response);
    } else {
        attach_bytes(call.registry, repo, commit, file, slice, response);
    }
    if (response.status == 206) {
        response.headers.emplace_back(
            "Content-Range",
            fmt::format("bytes {}-{}/{}", slice.offset, slice.offset + slice.length - 1, size));
    }
    return response;
}

Response resolve(Call& call) {
    const auto repo = call.readable_repo();
    const auto snapshot = call.registry.snapshot(*repo, call.parameter("revision"));
    const auto path = call.parameter("path");
    const auto* file = snapshot->tree.find_file(path);
    if (file == nullptr) {
        // The commit header lets `huggingface_hub` cache the fact that the file is missing.
        throw Refusal(404, fmt::format("`{}` has no file `{}`", repo->name.id.to_string(), path),
                      "EntryNotFound")
            .with_header("X-Repo-Commit", snapshot->commit.id);
    }
    auto response = send_file(call, *repo, snapshot->commit.id, *file);
    response.headers.emplace_back("X-Repo-Commit", snapshot->commit.id);
    return response;
}

Response lfs_object(Call& call) {
    const auto repo = call.readable_repo();
    const auto content = find_content(call.registry.database, repo->id, call.parameter("oid"));
    if (!content || content->id != content->sha256) {
        throw Refusal(404, "the repository has no such object", "EntryNotFound");
    }
    return send_file(call, *repo, "main", lfs_file(content->id, content->sha256, content->size));
}

}  // namespace

Routes download_routes() {
    return {{"GET", "{web}/resolve/{revision}/{path...}", "resolve", Gate::reader, resolve},
            {"GET", "{web}.git/info/lfs/objects/{oid}", "lfs-download", Gate::reader, lfs_object}};
}

}  // namespace khub::registry
