#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/files.hpp"
#include "format/release.hpp"
#include "http/http.hpp"
#include "hub/hub.hpp"

namespace khub {

/// A file to upload to a path in a repository. The content is on disk or in memory.
class UploadFile {
public:
    /// Reads the whole file, to hash it.
    static UploadFile from_disk(std::string path, const fs::path& file);
    static UploadFile from_bytes(std::string path, std::string bytes);

    /// Relative to the repository's root.
    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }
    [[nodiscard]] const std::string& sha256() const { return sha256_; }

    /// Whether a hub's file has this content.
    [[nodiscard]] bool is_same_as(const RepoFile& listed) const;
    /// The first bytes, from which a hub tells text from binaries.
    [[nodiscard]] std::string sample() const;
    /// Throws `Errc::integrity` if the file has changed since it was hashed.
    [[nodiscard]] std::string read() const;
    /// Sets the request's body to this range of the content.
    void send_with(HttpRequest& request, ByteRange range) const;

private:
    std::string path_;
    fs::path file_;
    std::optional<std::string> bytes_;
    std::uint64_t size_ = 0;
    std::string sha256_;
};

/// A file, and whether the hub wants it in large-file storage (LFS) or inline in the commit.
struct PlacedFile {
    UploadFile file;
    bool large = false;
};

struct CommitRequest {
    std::string branch;
    /// The expected head of the branch. The hub refuses the commit if the branch has moved.
    std::string parent;
    std::string summary;
    /// Large files must be uploaded before the commit.
    std::vector<PlacedFile> files;
    Strings deletions;
    bool create_pr = false;
};

struct HubCommit {
    std::string id;
    /// The address of the pull request, if one was opened.
    std::optional<std::string> pull_request;
};

/// The write API for one repository. Every call waits for its response. A refused token is
/// `Errc::unauthorized`.
class HubWriter {
public:
    HubWriter(Hub hub, RepoId repo) : hub_(std::move(hub)), repo_(std::move(repo)) {}

    [[nodiscard]] const Hub& hub() const { return hub_; }
    [[nodiscard]] const RepoId& repo() const { return repo_; }

    /// It is no error if the repository exists.
    void create_repo(bool is_private) const;
    /// False if the branch exists.
    [[nodiscard]] bool create_branch(std::string_view branch, std::string_view commit) const;
    /// Forces `branch` to the head of the branch `source`. Returns false if `source` does not
    /// exist.
    [[nodiscard]] bool move_branch(std::string_view branch, std::string_view source) const;
    /// It is no error if the branch is gone.
    void delete_branch(std::string_view branch) const;

    /// The errors that the hub finds in this text as a `README.md`.
    [[nodiscard]] Strings card_errors(std::string_view card) const;

    /// Asks the hub how to send each file. Fails if the token may not write to the repository.
    [[nodiscard]] std::vector<PlacedFile> preupload(std::string_view branch,
                                                    std::vector<UploadFile> files,
                                                    bool create_pr) const;

    /// Returns nothing if the branch has moved or is gone. After `Errc::network`, the commit may
    /// still have been made.
    [[nodiscard]] std::optional<HubCommit> commit(const CommitRequest& commit) const;

    /// The first page of the history of `revision`, newest commit first.
    [[nodiscard]] Strings history(std::string_view revision) const;
    /// Maps the commit of each pull request to the pull request's URL.
    [[nodiscard]] std::map<std::string, std::string> pull_requests() const;

    /// A POST that carries the token if `url` is on the hub's origin.
    [[nodiscard]] HttpRequest post(std::string url, const Value& body,
                                   std::string content_type = "application/json") const;
    /// Sends a request with a large body, compressed if the hub accepts that and the body shrinks
    /// enough.
    [[nodiscard]] HttpResponse upload(HttpRequest request) const;
    /// Throws unless the response is 2xx. `action` completes the message "the hub refuses to ...".
    void require_ok(const HttpResponse& response, std::string_view action) const;

private:
    [[nodiscard]] std::string route(std::string_view name, std::string_view revision) const;
    [[nodiscard]] HttpResponse send(HttpRequest request) const;

    Hub hub_;
    RepoId repo_;
};

/// Passes the response's JSON to `read`. Malformed JSON is reported as the hub's fault, not as bad
/// input from the user.
template <typename Read>
auto read_hub_answer(const HttpResponse& response, Read read) {
    const Value answer = parse_hub_json(response);
    try {
        return read(answer);
    } catch (const Error& error) {
        throw error.code() == Errc::invalid_input
            ? error.with_code(Errc::network).with_context("the hub's answer is malformed")
            : error;
    }
}

}  // namespace khub
