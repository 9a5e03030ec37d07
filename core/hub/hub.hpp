#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "format/release.hpp"
#include "http/http.hpp"
#include "hub/hub_token.hpp"
#include "hub/pack.hpp"

namespace khub {

inline constexpr std::string_view default_hub_endpoint = "https://huggingface.co";
inline constexpr std::size_t max_listing_pages = 500;
inline constexpr std::size_t max_listing_bytes = std::size_t{64} << 20;

/// khub's registry sends this header to say that it serves packs and `long_zstd`, and accepts
/// uploads in `standard_zstd`. khub uses these features only with hubs that send the header.
/// khub sends it in turn to get `HubRef::variants`.
inline constexpr std::string_view extensions_header = "x-khub-extensions";
inline constexpr std::string_view extensions_version = "1";

/// Options for a client that talks to hubs: they honor Hugging Face's environment variables, and
/// show the hubs' warnings.
HttpOptions hub_http_options();

enum class HubRepoType { kernel, model };

struct HubRef {
    std::string name;
    std::string commit;
    /// The folders in the commit's `build`, where khub's registry tells them to save a request.
    Strings variants;
};

struct HubRefs {
    std::vector<HubRef> branches;
    std::vector<HubRef> tags;

    /// The commit of the branch with this name, or else of the tag.
    [[nodiscard]] std::optional<std::string> commit_of(std::string_view name) const;
    /// The N of each branch `vN`, the highest first.
    [[nodiscard]] std::vector<int> versions() const;
};

/// A folder's listing, or one page of it. Paths are from the repository's root.
struct HubTree {
    std::vector<RepoFile> files;
    Strings folders;
};

struct HubRepoInfo {
    /// The id with the hub's capitalization.
    RepoId id;
    /// The hub's full response. Every member but `id` is optional.
    Value document;
};

struct HubAccount {
    std::string name;
    Strings organizations;
    /// The hub's full response. `auth.accessToken` describes the token's rights.
    Value document;
};

struct WantedFile {
    std::string path;
    std::size_t limit = max_metadata_bytes;
};

/// The future content of a small file, or nothing if the commit has no such file.
using PendingFile = std::future<std::optional<std::string>>;

/// The read API of one hub. Copies are cheap; the `HttpClient` must outlive all of them.
///
/// Each call sends its request and returns at once. The thread that calls `get()` parses and checks
/// the response; a future may also be dropped. `get()` throws
/// - `Errc::not_found` for a 404, and for a 401 when there is no token;
/// - `Errc::unauthorized` for any other 401 or 403, and for a gated repository;
/// - `Errc::integrity` for an unsafe path or a malformed id;
/// - `Errc::network` or `Errc::offline` for the rest.
class Hub {
public:
    /// `token` may be empty. The caller decides whether the token is safe to send to this endpoint;
    /// no other origin receives it. Throws `Errc::invalid_input` for a bad URL. Makes no
    /// connection.
    Hub(HttpClient& client, std::string_view endpoint, std::string token = {},
        HubRepoType type = HubRepoType::kernel);
    Hub(HttpClient& client, std::string_view endpoint, std::shared_ptr<HubToken> token);

    /// Without a final slash.
    [[nodiscard]] const std::string& endpoint() const { return endpoint_; }
    [[nodiscard]] bool has_token() const { return token_->is_set(); }
    [[nodiscard]] const HubToken& token() const { return *token_; }
    [[nodiscard]] HubRepoType type() const { return type_; }
    [[nodiscard]] Hub with_type(HubRepoType type) const;
    [[nodiscard]] HttpClient& client() const { return *client_; }

    [[nodiscard]] std::future<HubRefs> refs(const RepoId& repo) const;
    /// The commit that a branch, tag or (short) commit id names.
    [[nodiscard]] std::future<std::string> commit_of(const RepoId& repo,
                                                     std::string_view revision) const;

    /// Lists a folder (`""` is the root); the result is empty if there is no such folder. `get()`
    /// calls `on_page` for each page as it arrives, while the next page downloads.
    [[nodiscard]] std::future<HubTree> tree(const RepoId& repo, std::string_view revision,
                                            std::string_view folder, bool recursive,
                                            std::function<void(const HubTree&)> on_page = {}) const;

    /// A small file; nothing for a 404.
    [[nodiscard]] PendingFile read_file(const RepoId& repo, std::string_view revision,
                                        std::string_view path,
                                        std::size_t limit = max_metadata_bytes) const;
    /// Like `read_file` for each file, but in one request if the hub serves packs. All the returned
    /// futures must be read on the same thread.
    [[nodiscard]] std::vector<PendingFile> read_files(const RepoId& repo,
                                                      const std::string& revision,
                                                      const std::vector<WantedFile>& files) const;

    /// Whether the hub marks this organization as a trusted kernel publisher.
    [[nodiscard]] std::future<bool> is_trusted(std::string_view owner) const;
    /// Nothing for a repository that is missing or hidden.
    [[nodiscard]] std::future<std::optional<HubRepoInfo>> find_repo(const RepoId& repo) const;
    /// Repositories whose id contains `words`, limited to `owner` unless that is empty. khub's
    /// registry also filters by the `operation` that a kernel declares; other hubs ignore
    /// `operation`.
    [[nodiscard]] std::future<std::vector<HubRepoInfo>> search(
        std::string_view words, std::string_view owner = {}, std::size_t limit = 100,
        std::string_view operation = {}) const;
    [[nodiscard]] std::future<HubAccount> whoami() const;

    // Building blocks for other requests.

    /// `ENDPOINT/api/kernels/OWNER/NAME`.
    [[nodiscard]] std::string api_url(const RepoId& repo) const;
    /// `ENDPOINT/kernels/OWNER/NAME`.
    [[nodiscard]] std::string web_url(const RepoId& repo) const;
    [[nodiscard]] std::string file_url(const RepoId& repo, std::string_view revision,
                                       std::string_view path) const;
    /// A request that sends the token only to this hub's origin, even across redirects.
    [[nodiscard]] HttpRequest request(std::string method, std::string url) const;
    /// A request for these files as one pack. `take` is called on the network thread for each file
    /// as it arrives.
    [[nodiscard]] HttpRequest pack_request(const RepoId& repo, std::string_view revision,
                                           const Strings& paths, PackReader::Take take) const;
    /// Whether any response from this hub has had `extensions_header` so far.
    [[nodiscard]] bool has_extensions() const { return *has_extensions_; }
    void note_extensions(const HttpResponse& response) const;
    /// The error for a read whose response is not 2xx. `subject` names what was requested, in
    /// backquotes.
    [[nodiscard]] Error error_for(const HttpResponse& response, std::string_view subject) const;

private:
    HttpClient* client_;
    std::string endpoint_;
    std::string origin_;
    std::shared_ptr<HubToken> token_;
    HubRepoType type_ = HubRepoType::kernel;
    std::shared_ptr<std::atomic<bool>> has_extensions_ = std::make_shared<std::atomic<bool>>();
};

/// The hub's own message from an error response, shortened. May be empty.
std::string hub_error_text(const HttpResponse& response);
/// A hint for a refusal that neither a token nor a retry can fix. Empty for other responses.
std::string lasting_refusal_hint(const HttpResponse& response);
/// Parses a response as JSON. Throws `Errc::network` for anything else, such as a proxy's login
/// page.
Value parse_hub_json(const HttpResponse& response);

/// The files below `folder`, with paths relative to it and without Python's bytecode.
std::vector<RepoFile> files_below(const std::vector<RepoFile>& files, std::string_view folder);

/// Groups the files below `build/` by variant, with paths relative to the variant's folder and
/// without Python's bytecode.
std::map<std::string, std::vector<RepoFile>> files_by_variant(const std::vector<RepoFile>& files);

}  // namespace khub
