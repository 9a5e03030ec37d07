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

/// With this header, khub's registry says that it sends packs and `long_zstd`, and that it takes
/// uploads in `standard_zstd`. No other hub is asked for any of them.
inline constexpr std::string_view compression_header = "x-khub-compression";
inline constexpr std::string_view compression_version = "1";

/// For a client that talks to hubs: it heeds Hugging Face's variables, and shows their warnings.
HttpOptions hub_http_options();

enum class HubRepoType { kernel, model };

struct HubRef {
    std::string name;
    std::string commit;
};

struct HubRefs {
    std::vector<HubRef> branches;
    std::vector<HubRef> tags;

    /// The commit of a branch, else of a tag.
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
    /// As the hub spells it.
    RepoId id;
    /// The whole answer, whose other members are all optional.
    Value document;
};

struct HubAccount {
    std::string name;
    Strings organizations;
    /// The whole answer; `auth.accessToken` tells the token's rights.
    Value document;
};

struct WantedFile {
    std::string path;
    std::size_t limit = max_metadata_bytes;
};

/// A small file on its way; nothing if the commit lacks it.
using PendingFile = std::future<std::optional<std::string>>;

/// The read routes of one hub. A copy is cheap; the `HttpClient` must outlive all of them.
///
/// Each call sends its request at once and returns. The answer is read, and checked, by the thread
/// that calls `get()`; a future may also be dropped. `get()` throws
/// - `Errc::not_found` for a 404, and for a 401 when there is no token;
/// - `Errc::unauthorized` for any other 401 or 403, and for a gated repository;
/// - `Errc::integrity` for an unsafe path or a malformed id;
/// - `Errc::network` or `Errc::offline` for the rest.
class Hub {
public:
    /// `token` may be empty. The caller decides whether it may travel to this endpoint; it goes to
    /// no other origin. Throws `Errc::invalid_input` for a bad URL. Opens nothing.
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

    /// Every page of a folder's listing (`""` is the root); empty if there is no such folder.
    /// `get()` calls `on_page` with each page as it comes, while the next is on its way.
    [[nodiscard]] std::future<HubTree> tree(const RepoId& repo, std::string_view revision,
                                            std::string_view folder, bool recursive,
                                            std::function<void(const HubTree&)> on_page = {}) const;

    /// A small file; nothing for a 404.
    [[nodiscard]] PendingFile read_file(const RepoId& repo, std::string_view revision,
                                        std::string_view path,
                                        std::size_t limit = max_metadata_bytes) const;
    /// `read_file` for each, in one request where the hub allows it. One thread must read them all.
    [[nodiscard]] std::vector<PendingFile> read_files(const RepoId& repo,
                                                      const std::string& revision,
                                                      const std::vector<WantedFile>& files) const;

    /// Whether the hub marks this organization as a trusted kernel publisher.
    [[nodiscard]] std::future<bool> is_trusted(std::string_view owner) const;
    /// Nothing for a repository that is missing or hidden.
    [[nodiscard]] std::future<std::optional<HubRepoInfo>> find_repo(const RepoId& repo) const;
    /// Repositories whose id contains `words`, of one owner if `owner` is not empty. khub's
    /// registry narrows them by a declared `operation`; other hubs ignore it.
    [[nodiscard]] std::future<std::vector<HubRepoInfo>> search(
        std::string_view words, std::string_view owner = {}, std::size_t limit = 100,
        std::string_view operation = {}) const;
    [[nodiscard]] std::future<HubAccount> whoami() const;

    // What other routes are built from.

    /// `ENDPOINT/api/kernels/OWNER/NAME`.
    [[nodiscard]] std::string api_url(const RepoId& repo) const;
    /// `ENDPOINT/kernels/OWNER/NAME`.
    [[nodiscard]] std::string web_url(const RepoId& repo) const;
    [[nodiscard]] std::string file_url(const RepoId& repo, std::string_view revision,
                                       std::string_view path) const;
    /// A request that carries the token if, and while, `url` is on this hub's origin.
    [[nodiscard]] HttpRequest request(std::string method, std::string url) const;
    /// Asks for these files as a pack, and has `take` called on the network thread as they come.
    [[nodiscard]] HttpRequest pack_request(const RepoId& repo, std::string_view revision,
                                           const Strings& paths, PackReader::Take take) const;
    /// Whether an answer so far has had `compression_header`.
    [[nodiscard]] bool offers_compression() const { return *offers_compression_; }
    void note_offers(const HttpResponse& response) const;
    /// The error for an answer to a read that is not 2xx. `subject` is what was asked for, in
    /// backquotes.
    [[nodiscard]] Error error_for(const HttpResponse& response, std::string_view subject) const;

private:
    HttpClient* client_;
    std::string endpoint_;
    std::string origin_;
    std::shared_ptr<HubToken> token_;
    HubRepoType type_ = HubRepoType::kernel;
    std::shared_ptr<std::atomic<bool>> offers_compression_ = std::make_shared<std::atomic<bool>>();
};

/// The hub's own words in an error answer, shortened; perhaps empty.
std::string hub_error_text(const HttpResponse& response);
/// The way on from a refusal that neither a token nor a second try lifts; else empty.
std::string lasting_refusal_hint(const HttpResponse& response);
/// An answer's JSON. Anything else, such as a proxy's login page, is `Errc::network`.
Value parse_hub_json(const HttpResponse& response);

/// The files below `folder`, with paths relative to it and without Python's bytecode.
std::vector<RepoFile> files_below(const std::vector<RepoFile>& files, std::string_view folder);

/// The files below `build/`, by variant, as `files_below` gives each variant's.
std::map<std::string, std::vector<RepoFile>> files_by_variant(const std::vector<RepoFile>& files);

}  // namespace khub
