#include "hub/hub_writer.hpp"

#include <algorithm>
#include <span>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"
#include "format/fields.hpp"

namespace khub {
namespace {

constexpr std::size_t sample_bytes = 512;

}  // namespace

UploadFile UploadFile::from_disk(std::string path, const fs::path& file) {
    UploadFile upload;
    upload.path_ = std::move(path);
    upload.file_ = file;
    upload.size_ = File::open_for_reading(file).size();
    upload.sha256_ = Hasher(HashKind::sha256).update_from_file(file).finish_hex();
    return upload;
}

UploadFile UploadFile::from_bytes(std::string path, std::string bytes) {
    UploadFile upload;
    upload.path_ = std::move(path);
    upload.size_ = bytes.size();
    upload.sha256_ = sha256_hex(bytes);
    upload.bytes_ = std::move(bytes);
    return upload;
}

bool UploadFile::is_same_as(const RepoFile& listed) const {
    if (listed.size != size_) {
        return false;
    }
    if (listed.lfs_sha256) {
        return *listed.lfs_sha256 == sha256_;
    }
    Hasher hasher = Hasher::git_blob(size_, git_hash_of(listed.git_id));
    return listed.git_id ==
           (bytes_ ? hasher.update(*bytes_) : hasher.update_from_file(file_)).finish_hex();
}

std::string UploadFile::sample() const {
    if (bytes_) {
        return bytes_->substr(0, sample_bytes);
    }
    std::string sample(sample_bytes, '\0');
    sample.resize(File::open_for_reading(file_).read_at(0, sample.data(), sample.size()));
    return sample;
}

std::string UploadFile::read() const {
    if (bytes_) {
        return *bytes_;
    }
    std::string bytes(size_, '\0');
    const File file = File::open_for_reading(file_);
    std::size_t done = 0;
    while (const std::size_t count = file.read(bytes.data() + done, bytes.size() - done)) {
        done += count;
    }
    if (sha256_hex(bytes) != sha256_) {
        throw Error(Errc::integrity,
                    fmt::format("`{}` changed while it was being published", file_.string()))
            .with_hint("let the build finish, and publish again");
    }
    return bytes;
}

void UploadFile::send_with(HttpRequest& request, ByteRange range) const {
    if (bytes_) {
        request.body = bytes_->substr(range.offset, range.length);
    } else {
        request.file_body = FileBody{.path = file_, .range = range};
    }
}

namespace {

constexpr std::size_t files_per_preupload = 256;
/// The Hub may work on a commit for a minute before it answers.
constexpr int commit_timeout_factor = 8;

Value describe_for_preupload(std::span<const UploadFile> files) {
    Value entries = Value::array();
    for (const UploadFile& file : files) {
        entries.push_back(Value::object(
            {{"path", file.path()}, {"size", file.size()}, {"sample", to_base64(file.sample())}}));
    }
    return Value::object({{"files", entries}});
}

bool must_be_large(const UploadFile& file, const Value& answer) {
    const auto& entries = answer.at("files").items();
    const auto entry = std::ranges::find_if(
        entries, [&](const Value& item) { return item.at("path").as_string() == file.path(); });
    if (entry == entries.end()) {
        throw answer.error(fmt::format("it leaves out `{}`", file.path()));
    }
    if (entry->optional_bool("shouldIgnore").value_or(false)) {
        throw Error(Errc::publish_check,
                    fmt::format("the hub would drop `{}` from the commit", file.path()))
            .with_hint("change the repository's `.gitignore`, which matches it");
    }
    return file.size() > 0 && entry->at("uploadMode").as_string() == "lfs";
}

std::string commit_body(const CommitRequest& commit) {
    std::string body;
    const auto add_line = [&](std::string_view key, const Value& value) {
        body += to_json(Value::object({{"key", key}, {"value", value}}));
        body += '\n';
    };
    add_line("header", Value::object({{"summary", commit.summary},
                                      {"description", ""},
                                      {"parentCommit", commit.parent}}));
    // Deletions come first, since a file may take the place of a folder.
    for (const std::string& path : commit.deletions) {
        add_line("deletedFile", Value::object({{"path", path}}));
    }
    for (const auto& [file, large] : commit.files) {
        if (large) {
            add_line("lfsFile", Value::object({{"path", file.path()},
                                               {"algo", "sha256"},
                                               {"oid", file.sha256()},
                                               {"size", file.size()}}));
        } else {
            add_line("file", Value::object({{"path", file.path()},
                                            {"encoding", "base64"},
                                            {"content", to_base64(file.read())}}));
        }
    }
    return body;
}

/// Returns the request with its body compressed, or nothing if the body hardly shrinks. A body from
/// disk is compressed into `spool`. `on_sent` still counts uncompressed bytes.
std::optional<HttpRequest> compress_body(HttpRequest request, std::optional<AtomicFile>& spool) {
    const std::uint64_t size =
        request.file_body ? request.file_body->range.length : request.body.size();
    std::uint64_t compressed_size = 0;
    if (request.file_body) {
        const FileBody original = *request.file_body;
        const File input = File::open_for_reading(original.path);
        // The spool is never committed, so it stays unnamed and a killed publish leaves no file
        // behind.
        const File& output = spool.emplace(fs::temp_directory_path() / "khub-upload", 0600).file();
        ZstdWriter writer(standard_zstd, size,
                          [&](std::string_view bytes) { output.write(bytes); });
        std::string buffer(std::size_t{256} << 10, '\0');
        for (std::uint64_t done = 0; const std::size_t count = input.read_at(
                                         original.range.offset + done, buffer.data(),
                                         std::min<std::uint64_t>(buffer.size(), size - done));
             done += count) {
            writer.write({buffer.data(), count});
        }
        writer.finish();
        compressed_size = output.size();
        request.file_body =
            FileBody{fmt::format("/proc/self/fd/{}", output.descriptor()), {0, compressed_size}};
    } else {
        const std::string original = std::exchange(request.body, {});
        ZstdWriter writer(standard_zstd, size,
                          [&](std::string_view bytes) { request.body += bytes; });
        writer.write(original);
        writer.finish();
        compressed_size = request.body.size();
    }
    if (!is_worth_compressing(size, compressed_size)) {
        return std::nullopt;
    }
    request.headers.emplace_back("Content-Encoding", standard_zstd.name);
    if (request.on_sent) {
        request.on_sent = [tell = request.on_sent, size, compressed_size](std::uint64_t sent) {
            tell(sent == compressed_size
                     ? size
                     : static_cast<std::uint64_t>(1.0 * sent / compressed_size * size));
        };
    }
    return request;
}

Errc code_of_status(int status) {
    if (status == 401 || status == 402 || status == 403) {
        return Errc::unauthorized;
    }
    if (status == 404) {
        return Errc::not_found;
    }
    return status == 408 || status == 429 || status >= 500 ? Errc::network : Errc::failure;
}

}  // namespace

std::string HubWriter::route(std::string_view name, std::string_view revision) const {
    return fmt::format("{}/{}/{}", hub_.api_url(repo_), name, percent_encode(revision));
}

HttpResponse HubWriter::send(HttpRequest request) const {
    return hub_.client().send(std::move(request)).get();
}

HttpResponse HubWriter::upload(HttpRequest request) const {
    std::optional<AtomicFile> spool;
    std::optional<HttpRequest> compressed;
    try {
        compressed = hub_.has_extensions() ? compress_body(request, spool) : std::nullopt;
    } catch (const std::exception&) {
        // Compression may fail on a full disk. Publishing must still work, so send the body
        // uncompressed.
    }
    if (compressed) {
        HttpResponse response = send(std::move(*compressed));
        // A proxy, or an older process of the same registry, may reject the coding with 400 or 415.
        // The body is then sent again uncompressed.
        if (response.status != 400 && response.status != 415) {
            return response;
        }
    }
    return send(std::move(request));
}

HttpRequest HubWriter::post(std::string url, const Value& body, std::string content_type) const {
    HttpRequest request = hub_.request("POST", std::move(url));
    request.headers.emplace_back("Accept", content_type);
    request.headers.emplace_back("Content-Type", std::move(content_type));
    request.body = to_json(body);
    return request;
}

void HubWriter::require_ok(const HttpResponse& response, std::string_view action) const {
    if (response.ok()) {
        hub_.note_extensions(response);
        return;
    }
    const std::string words = hub_error_text(response);
    Error error(
        code_of_status(response.status),
        fmt::format("{} refuses to {} (HTTP {})", hub_.endpoint(), action, response.status));
    if (response.header("x-error-code") == "MirroredRepo") {
        error = error.with_hint(
            "this hub is a mirror, so no token or pull request helps; name the hub that it mirrors "
            "with `--hub URL`");
    } else if (const std::string hint = lasting_refusal_hint(response); !hint.empty()) {
        error = error.with_hint(hint);
    } else if (response.status == 401 || hub_.token().kind() == TokenKind::oidc) {
        error = error.with_hint(error.code() == Errc::unauthorized ? hub_.token().remedy() : "");
    }
    throw words.empty() ? error : error.with_note("it says: " + words);
}

void HubWriter::create_repo(bool is_private) const {
    const Value body = Value::object({{"name", repo_.name()},
                                      {"organization", repo_.owner()},
                                      {"type", "kernel"},
                                      {"private", is_private}});
    const HttpResponse response = send(post(hub_.endpoint() + "/api/repos/create", body));
    if (response.status != 409) {
        require_ok(response, fmt::format("create the kernel repository `{}`", repo_.to_string()));
    }
}

bool HubWriter::create_branch(std::string_view branch, std::string_view commit) const {
    const HttpResponse response =
        send(post(route("branch", branch), Value::object({{"startingPoint", commit}})));
    if (response.status == 409) {
        return false;
    }
    require_ok(response, fmt::format("create the branch `{}` of `{}`", branch, repo_.to_string()));
    return true;
}

bool HubWriter::move_branch(std::string_view branch, std::string_view source) const {
    const HttpResponse response = send(post(
        route("branch", branch), Value::object({{"startingPoint", source}, {"overwrite", true}})));
    if (response.status == 404) {
        return false;
    }
    require_ok(response, fmt::format("move the branch `{}` of `{}`", branch, repo_.to_string()));
    return true;
}

void HubWriter::delete_branch(std::string_view branch) const {
    const HttpResponse response = send(hub_.request("DELETE", route("branch", branch)));
    if (response.status != 404) {
        require_ok(response, fmt::format("delete the branch `{}`", branch));
    }
}

Strings HubWriter::card_errors(std::string_view card) const {
    const HttpResponse response =
        send(post(hub_.endpoint() + "/api/validate-yaml",
                  Value::object({{"content", card}, {"repoType", "kernel"}})));
    // This check is only an early warning. If the hub cannot run it, the commit itself reports a
    // bad card.
    if (response.status != 400) {
        return {};
    }
    return read_hub_answer(response, [](const Value& answer) {
        Strings errors;
        for (const Value& error : answer.items_or_empty("errors")) {
            errors.push_back(error.at("message").as_string());
        }
        return errors;
    });
}

std::vector<PlacedFile> HubWriter::preupload(std::string_view branch, std::vector<UploadFile> files,
                                             bool create_pr) const {
    const std::string url = route("preupload", branch) + (create_pr ? "?create_pr=1" : "");
    std::vector<PlacedFile> placed;
    for (std::span<UploadFile> rest = files; !rest.empty();) {
        const auto batch = rest.first(std::min(rest.size(), files_per_preupload));
        rest = rest.subspan(batch.size());
        const HttpResponse response = send(post(url, describe_for_preupload(batch)));
        require_ok(response, fmt::format("take files for `{}`", repo_.to_string()));
        read_hub_answer(response, [&](const Value& answer) {
            for (UploadFile& file : batch) {
                const bool large = must_be_large(file, answer);
                placed.push_back({.file = std::move(file), .large = large});
            }
        });
    }
    return placed;
}

std::optional<HubCommit> HubWriter::commit(const CommitRequest& commit) const {
    HttpRequest request = hub_.request(
        "POST", route("commit", commit.branch) + (commit.create_pr ? "?create_pr=1" : ""));
    request.headers.emplace_back("Content-Type", "application/x-ndjson");
    request.body = commit_body(commit);
    request.timeout = hub_.client().options().timeout * commit_timeout_factor;
    // `parentCommit` stops a retried commit from being applied twice, but a retry could open a
    // second pull request.
    request.retry = !commit.create_pr;

    const HttpResponse response = upload(std::move(request));
    if (response.status == 409 || response.status == 412 ||
        response.header("x-error-code") == "RevisionNotFound") {
        return std::nullopt;
    }
    require_ok(response, fmt::format("commit to `{}`", repo_.to_string()));
    return read_hub_answer(response, [](const Value& answer) {
        return HubCommit{.id = read_commit(answer.at("commitOid")),
                         .pull_request = answer.optional_string("pullRequestUrl")};
    });
}

Strings HubWriter::history(std::string_view revision) const {
    const HttpResponse response = send(hub_.request("GET", route("commits", revision)));
    require_ok(response, fmt::format("list the commits of `{}`", repo_.to_string()));
    return read_hub_answer(response, [](const Value& answer) {
        Strings commits;
        for (const Value& commit : answer.items()) {
            commits.push_back(read_commit(commit.at("id")));
        }
        return commits;
    });
}

std::map<std::string, std::string> HubWriter::pull_requests() const {
    const HttpResponse response =
        send(hub_.request("GET", hub_.api_url(repo_) + "/refs?include_prs=1"));
    require_ok(response, fmt::format("list the pull requests of `{}`", repo_.to_string()));
    return read_hub_answer(response, [&](const Value& answer) {
        std::map<std::string, std::string> addresses;
        for (const Value& ref : answer.items_or_empty("pullRequests")) {
            const std::string number = split(ref.at("ref").as_string(), '/').back();
            addresses[read_commit(ref.at("targetCommit"))] =
                fmt::format("{}/discussions/{}", hub_.web_url(repo_), percent_encode(number));
        }
        return addresses;
    });
}

}  // namespace khub
