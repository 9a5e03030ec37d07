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

/// Content for a path in a repository, which lies on disk or in memory.
class UploadFile {
public:
    /// Reads the whole file, to hash it.
    static UploadFile from_disk(std::string path, const fs::path& file);
    static UploadFile from_bytes(std::string path, std::string bytes);

    /// From the repository's root.
    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }
    [[nodiscard]] const std::string& sha256() const { return sha256_; }

    /// Whether a hub's file has this content.
    [[nodiscard]] bool is_same_as(const RepoFile& listed) const;
    /// The first bytes, from which a hub tells text from binaries.
    [[nodiscard]] std::string sample() const;
    /// Throws `Errc::integrity` if the file has changed since it was hashed.
    [[nodiscard]] std::string read() const;
    /// Makes a part of the content the request's body.
    void send_with(HttpRequest& request, ByteRange range) const;

private:
    std::string path_;
    fs::path file_;
    std::optional<std::string> bytes_;
    std::uint64_t size_ = 0;
    std::string sha256_;
};

/// A file, and how the hub wants it: in large-file storage, or inside the commit.
struct PlacedFile {
    UploadFile file;
    bool large = false;
};

struct CommitRequest {
    std::string branch;
    /// The hub refuses the commit if the branch has moved from here.
    std::string parent;
    std::string summary;
    /// The large ones must be uploaded first.
    std::vector<PlacedFile> files;
    Strings deletions;
    bool create_pr = false;
};

struct HubCommit {
    std::string id;
    /// The address of the pull request, if one was opened.
    std::optional<std::string> pull_request;
};

/// The routes with which one repository is written. All wait for their answer. A refused token is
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
    /// Sets a branch to the head of the branch `source`, wherever it was. False if `source` is
    /// gone.
    [[nodiscard]] bool move_branch(std::string_view branch, std::string_view source) const;
    /// It is no error if the branch is gone.
    void delete_branch(std::string_view branch) const;

    /// What the hub has against this text as a `README.md`.
    [[nodiscard]] Strings card_errors(std::string_view card) const;

    /// Asks how each file is to be sent, which also needs the right to write.
    [[nodiscard]] std::vector<PlacedFile> preupload(std::string_view branch,
                                                    std::vector<UploadFile> files,
                                                    bool create_pr) const;

    /// Nothing if the branch has moved or is gone. After `Errc::network` the commit may have been
    /// made all the same.
    [[nodiscard]] std::optional<HubCommit> commit(const CommitRequest& commit) const;

    /// The newest commits that lead to `revision`, beginning with its own: one page of them.
    [[nodiscard]] Strings history(std::string_view revision) const;
    /// From the commit of each pull request to its address.
    [[nodiscard]] std::map<std::string, std::string> pull_requests() const;

    /// A POST that carries the token if `url` is on the hub's origin.
    [[nodiscard]] HttpRequest post(std::string url, const Value& body,
                                   std::string content_type = "application/json") const;
    /// Sends a request with a large body, compressed if the hub takes that and it pays.
    [[nodiscard]] HttpResponse upload(HttpRequest request) const;
    /// Throws unless the answer is 2xx. `action` completes "the hub refuses to".
    void require_ok(const HttpResponse& response, std::string_view action) const;

private:
    [[nodiscard]] std::string route(std::string_view name, std::string_view revision) const;
    [[nodiscard]] HttpResponse send(HttpRequest request) const;

    Hub hub_;
    RepoId repo_;
};

/// Makes an error in reading a hub's answer the hub's fault, and not that of the user's input.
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
