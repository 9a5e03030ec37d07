// Files' bytes, by path and by hash.

#include <fmt/format.h>

#include "api/routes.hpp"
#include "http/message.hpp"
#include "model/history.hpp"

namespace khub::registry {
namespace {

// A file that upstream gives within this time is sent only when verified, so that a failure can
// be told as an error. A slower one is passed on as it comes, before the client gives up.
constexpr std::chrono::seconds upstream_patience{3};

/// Gives the response its body, or turns it into a redirect to the blob store.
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
    auto& blobs = registry.storage.blobs();
    if (auto url = blobs.direct_url(blob_key(content->sha256))) {
        response.status = 302;
        response.size = 0;
        response.headers.emplace_back("Location", std::move(*url));
    } else {
        response.source = blobs.open(blob_key(content->sha256), slice);
    }
}

Response send_file(Call& call, const Repo& repo, const std::string& commit, const RepoFile& file) {
    const auto& request = call.request;
    const auto etag = '"' + file.content_id() + '"';
    Response response;
    // A publisher's file must never become a page of this origin.
    response.headers = {{"Content-Type", "application/octet-stream"},
                        {"Content-Disposition", "attachment"},
                        {"Content-Security-Policy", "default-src 'none'; sandbox"},
                        {"Cache-Control", "no-cache"},
                        {"Accept-Ranges", "bytes"},
                        {"ETag", etag}};
    if (file.lfs_sha256) {
        response.headers.emplace_back("X-Linked-Etag", etag);
        response.headers.emplace_back("X-Linked-Size", std::to_string(file.size));
    }
    response.size = file.size;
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
                            (mirror == nullptr || mirror->downloads().may_resume(file));
    const auto [status, slice] = read_range(may_resume ? request.header("range") : "", file.size);
    if (status == 416) {
        throw Refusal(416, fmt::format("the file has only {} bytes", file.size))
            .with_header("Content-Range", fmt::format("bytes */{}", file.size));
    }
    response.status = status;
    response.size = slice.length;
    attach_bytes(call.registry, repo, commit, file, slice, response);
    if (response.status == 206) {
        response.headers.emplace_back("Content-Range",
                                      fmt::format("bytes {}-{}/{}", slice.offset,
                                                  slice.offset + slice.length - 1, file.size));
    }
    return response;
}

Response resolve(Call& call) {
    const auto repo = call.readable_repo();
    const auto snapshot = call.registry.snapshot(*repo, call.parameter("revision"));
    const auto path = call.parameter("path");
    const auto* file = snapshot->tree.find_file(path);
    if (file == nullptr) {
        // With the commit, Python can remember the absence.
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
