// Preupload, which tells a client how to send each file, and the commit itself.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "api/commit_reader.hpp"
#include "api/routes.hpp"
#include "base/encoding.hpp"
#include "model/history.hpp"

namespace khub::registry {
namespace {

constexpr std::uint64_t max_plain_file_bytes = 10'000'000;
constexpr std::size_t sample_bytes = 512;
constexpr std::size_t max_preupload_files = 1000;

/// The result must not depend on how the file was uploaded, because locks hash LFS and plain files
/// differently.
bool belongs_in_lfs(std::string_view path, std::uint64_t size, std::string_view sample) {
    const Strings binary_endings{".so",  ".dylib", ".a",  ".cubin", ".hsaco",      ".metallib",
                                 ".bin", ".zip",   ".pt", ".onnx",  ".safetensors"};
    return size > max_plain_file_bytes ||
           sample.substr(0, sample_bytes).find('\0') != std::string_view::npos ||
           (size > 0 && contains(binary_endings, fs::path(path).extension().string()));
}

/// The id of the existing file in the form that the client compares: SHA-256 for LFS, otherwise the
/// git id.
std::optional<std::string> current_id(Call& call, const Repo& repo, const RepoFile* file,
                                      bool as_lfs) {
    if (file == nullptr || (as_lfs && !file->lfs_sha256)) {
        return std::nullopt;
    }
    // If the content is missing, return no id, so that the client uploads the file again and
    // repairs it.
    const auto content = find_content(call.registry.database, repo.id, file->content_id());
    if (content && as_lfs) {
        return content->sha256;
    }
    return content && !content->git_id.empty() ? std::optional(content->git_id) : std::nullopt;
}

Response preupload(Call& call) {
    const auto repo = call.writable_repo();
    const auto snapshot = call.registry.snapshot(*repo, call.parameter("revision"));
    const auto body = call.json();
    const auto& files = body.at("files").items();
    if (files.size() > max_preupload_files) {
        throw Refusal(413, fmt::format("announce up to {} files at a time", max_preupload_files));
    }
    // If told `lfs`, `huggingface_hub` insists on uploading through Xet, which this registry lacks.
    // So every client but khub sends its files inline in the commit.
    const bool speaks_lfs = call.request.header("user-agent").starts_with("khub");
    const auto limit = call.registry.options.max_file_bytes;

    Value answers = Value::array();
    for (const auto& file : files) {
        const auto& path = file.at("path").as_string();
        const auto size = file.at("size").as_size();
        require_valid_path(path);
        if (size > limit) {
            throw Refusal(413, fmt::format("`{}` has {}, and a file may have up to {}", path,
                                           format_size(size), format_size(limit)));
        }
        const auto sample = from_base64(file.optional_string("sample").value_or(""));
        if (!sample) {
            throw Refusal(400, fmt::format("the sample of `{}` is not base64", path));
        }
        const bool as_lfs = speaks_lfs && belongs_in_lfs(path, size, *sample);
        auto answer = Value::object(
            {{"path", path}, {"uploadMode", as_lfs ? "lfs" : "regular"}, {"shouldIgnore", false}});
        if (const auto id = current_id(call, *repo, snapshot->tree.find_file(path), as_lfs)) {
            answer.set("oid", *id);
        }
        answers.push_back(std::move(answer));
    }
    return Response::of_json(Value::object({{"files", answers}}));
}

RepoFile describe_inline_file(const std::string& path, const StagedFile& content,
                              const std::string& git_id) {
    std::string sample(sample_bytes, '\0');
    sample.resize(File::open_for_reading(content.path()).read(sample.data(), sample.size()));
    return belongs_in_lfs(path, content.size(), sample)
               ? lfs_file(path, content.sha256(), content.size())
               : RepoFile{path, content.size(), git_id, std::nullopt};
}

class CommitReceiver final : public Receiver {
public:
    explicit CommitReceiver(Call& call)
        : call_(call),
          repo_(call.writable_repo()),
          web_url_(call.base_url() + repo_->name.web_path()),
          reader_(call.registry.storage.staging(), call.registry.options.max_file_bytes) {
        // Refuses an unknown branch before its files are sent.
        call.registry.snapshot(*repo_, call.parameter("revision"));
    }

    [[nodiscard]] std::uint64_t limit() const override {
        return call_.registry.options.max_commit_bytes;
    }

    void receive(std::string_view bytes) override { reader_.feed(bytes); }

    Response finish() override {
        const auto body = reader_.finish();
        Proposal proposal{call_.parameter("revision"), body.title, body.message, body.parent,
                          call_.query.flag("create_pr")};
        for (const auto& operation : body.operations) {
            proposal.changes.push_back(change_for(operation));
        }
        store_contents(call_.registry.storage, repo_->id, arrivals_);

        Committed result;
        call_.edit(*repo_, [&](Editor& editor) { result = editor.commit(proposal); });
        compress_files(proposal);
        auto answer = Value::object({{"success", true},
                                     {"commitOid", result.commit},
                                     {"commitUrl", web_url_ + "/commit/" + result.commit}});
        if (result.pull_request) {
            answer.set("pullRequestUrl",
                       fmt::format("{}/discussions/{}", web_url_, *result.pull_request));
        }
        return Response::of_json(answer);
    }

private:
    /// Waits a limited time for compressed copies of the commit's files. LFS uploads were
    /// compressed on arrival, but inline files and files that the registry already had may still
    /// lack a copy.
    void compress_files(const Proposal& proposal) {
        auto& registry = call_.registry;
        std::vector<std::shared_future<void>> copies;
        for (const auto& change : proposal.changes) {
            if (!gets_compressed_copy(change.file.size)) {
                continue;
            }
            if (const auto content =
                    find_content(registry.database, repo_->id, change.file.content_id())) {
                copies.push_back(registry.compressor.request(content->sha256, content->size,
                                                             Compressor::Turn::first));
            }
        }
        const auto deadline = std::chrono::steady_clock::now() + publisher_patience;
        for (const auto& copy : copies) {
            copy.wait_until(deadline);
        }
    }

    Change change_for(const CommitOperation& operation) {
        using Kind = CommitOperation::Kind;
        if (operation.kind == Kind::file) {
            const auto& content = *operation.content;
            const auto git_id = content.compute_git_id();
            auto file = describe_inline_file(operation.path, content, git_id);
            if (arrived_.insert(file.content_id()).second) {
                arrivals_.push_back({{file.content_id(), content.sha256(), git_id, content.size()},
                                     content.path()});
            }
            return {Change::Kind::write, std::move(file)};
        }
        if (operation.kind == Kind::lfs_file) {
            auto size = operation.size;
            if (!size) {
                const auto known =
                    find_content(call_.registry.database, repo_->id, operation.sha256);
                size = known ? known->size : 0;
            }
            return {Change::Kind::write, lfs_file(operation.path, operation.sha256, *size)};
        }
        return {operation.kind == Kind::deleted_file ? Change::Kind::delete_file
                                                     : Change::Kind::delete_folder,
                {operation.path}};
    }

    Call& call_;
    std::shared_ptr<const Repo> repo_;
    std::string web_url_;
    CommitReader reader_;
    std::vector<Arrival> arrivals_;
    std::set<std::string> arrived_;
};

std::unique_ptr<Receiver> open_commit(Call& call) {
    return std::make_unique<CommitReceiver>(call);
}

}  // namespace

Routes commit_routes() {
    return {{"POST", "{api}/preupload/{revision}", "preupload", Gate::token, preupload},
            {"POST", "{api}/commit/{revision}", "commit", Gate::token, nullptr, open_commit}};
}

}  // namespace khub::registry
