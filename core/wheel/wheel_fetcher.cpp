#include "wheel/wheel_fetcher.hpp"

#include <fcntl.h>
#include <openssl/evp.h>

#include <array>

#include "base/encoding.hpp"
#include "base/hash.hpp"
#include "check/memo.hpp"
#include "wheel/zip_metadata.hpp"

namespace khub {
namespace {

constexpr std::string_view wheel_link_memo_kind = "wheel-links-v1";
/// A smaller wheel downloads as fast as the three range requests for its metadata would.
constexpr std::int64_t min_bytes_for_ranges = std::int64_t{1} << 20;

/// Thrown to stop a download after its headers.
struct WorthReadingByRanges {
    std::uint64_t size;
};

std::string validator_of(const HttpResponse& response) {
    std::string text;
    for (const char* name : {"content-length", "etag", "last-modified"}) {
        text += response.header(name).value_or("");
    }
    return percent_encode(text);
}

/// `sha256` is the hash of `bytes`. Other hashes are checked only if no SHA-256 is listed, as on
/// old indexes.
void require_listed_hashes(const ListedHashes& listed, std::string_view bytes,
                           const std::string& sha256, const std::string& origin) {
    for (const auto& [function, expected] : listed) {
        std::string actual = sha256;
        if (function != "sha256") {
            std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
            std::size_t size = 0;
            if (listed.contains("sha256") ||
                !contains(Strings{"md5", "sha1", "sha224", "sha384", "sha512"}, function) ||
                EVP_Q_digest(nullptr, function.c_str(), nullptr, bytes.data(), bytes.size(),
                             digest.data(), &size) == 0) {
                continue;
            }
            actual = to_hex({reinterpret_cast<const char*>(digest.data()), size});
        }
        if (actual != expected) {
            throw Error(Errc::integrity, fmt::format("{} does not have the listed hash", origin))
                .with_note(fmt::format("listed: {}={:.128}", function, expected))
                .with_note(fmt::format("actual: {}={}", function, actual));
        }
    }
}

}  // namespace

WheelFetcher::WheelFetcher(HttpClient& http, WheelCache& cache, Reporter& reporter,
                           const WheelCandidate& candidate)
    : http_(http),
      cache_(cache),
      reporter_(reporter),
      listed_(candidate.listed),
      source_(*candidate.source) {
    StampChecker checker;
    const auto memo =
        is_local() ? std::nullopt : recall_memo(wheel_link_memo_kind, memo_key(), checker);
    if (!memo) {
        return;
    }
    const std::string validator = memo->content.at("validator").as_string();
    if (listed_.sha256().empty()) {
        HttpRequest request = source_.request_for(*listed_.address.url());
        request.method = "HEAD";
        const HttpResponse response = http_.send(std::move(request)).get();
        if (!response.ok() || validator.empty() || validator_of(response) != validator) {
            return;
        }
    }
    validator_ = validator;
    sha256_ = memo->content.at("sha256").as_string();
    if (const auto text = memo->content.optional_string("metadata")) {
        metadata_ = PackageMetadata::parse(*text);
    }
}

std::string WheelFetcher::memo_key() const {
    // Keep the query out of the key: it may hold a signature, which is secret and changes each
    // visit.
    std::string key = listed_.address.shown();
    key += listed_.sha256().empty() ? " " + sha256_hex(listed_.address.to_string()) : "";
    for (const auto& [function, hash] : listed_.hashes) {
        key += fmt::format(" {}={}", function, hash);
    }
    return key;
}

void WheelFetcher::remember() const {
    remember_memo(wheel_link_memo_kind, memo_key(),
                  {Value::object({{"validator", validator_},
                                  {"sha256", sha256_},
                                  {"metadata", metadata_ ? metadata_->to_string() : Value()}})});
}

const std::optional<PackageMetadata>& WheelFetcher::known_metadata() {
    if (!metadata_ && is_local()) {
        try {
            metadata_ = PackageMetadata::parse(read_wheel_metadata(listed_.address.path()));
        } catch (const Error& error) {
            // The scan of the whole file reports the damage later.
            error.rethrow_unless(Errc::invalid_input);
        }
    } else if (!metadata_ && listed_.metadata_hashes && !was_downloaded()) {
        fetch_metadata_file();
    }
    return metadata_;
}

void WheelFetcher::fetch_metadata_file() {
    const Url& wheel = *listed_.address.url();
    const Url url = Url::parse(wheel.without_query() + ".metadata" +
                               wheel.to_string().substr(wheel.without_query().size()));
    HttpRequest request = source_.request_for(url);
    request.max_bytes = max_wheel_metadata_bytes;
    const HttpResponse response = http_.send(std::move(request)).get();
    // A mirror may list the metadata file without having it.
    if (response.ok()) {
        require_listed_hashes(*listed_.metadata_hashes, response.body, sha256_hex(response.body),
                              url.without_query());
        metadata_ = PackageMetadata::parse(response.body);
        if (!listed_.sha256().empty()) {
            remember();
        }
    }
}

void WheelFetcher::fetch_metadata_by_ranges(std::uint64_t size) {
    const auto text = read_wheel_metadata(size, [this](ByteRange range) {
        HttpRequest request = source_.request_for(*listed_.address.url());
        request.range = range;
        HttpResponse response = http_.send(std::move(request)).get();
        return response.ok() ? std::move(response.body) : "";
    });
    if (text) {
        metadata_ = PackageMetadata::parse(*text);
        remember();
    }
}

const std::string& WheelFetcher::sha256() {
    if (sha256_.empty() && is_local()) {
        const MappedFile file(listed_.address.path());
        const std::string actual = sha256_hex(file.bytes());
        require_listed_hashes(listed_.hashes, file.bytes(), actual, listed_.address.shown());
        sha256_ = actual;
    }
    return sha256_;
}

std::optional<fs::path> WheelFetcher::find_file() {
    return is_local() ? listed_.address.path() : cache_.find(sha256_, listed_.name.file);
}

std::optional<fs::path> WheelFetcher::download(
    const std::function<bool(const PackageMetadata&)>& is_wanted) {
    const fs::path staged = cache_.staging() / listed_.name.file;
    const File file = File::open(staged, O_WRONLY | O_CREAT | O_TRUNC);
    const std::string label = "Downloading " + listed_.name.file;
    Hasher hasher(HashKind::sha256);
    std::uint64_t done = 0;
    std::int64_t total = 0;

    HttpRequest request = source_.request_for(*listed_.address.url());
    request.max_bytes = max_wheel_bytes;
    request.on_head = [&](const HttpResponse& head) {
        validator_ = validator_of(head);
        total = parse_integer(head.header("content-length").value_or("")).value_or(0);
        if (std::cmp_greater(total, max_wheel_bytes)) {
            throw Error(Errc::invalid_input,
                        fmt::format("{} is larger than {}", listed_.address.shown(),
                                    format_size(max_wheel_bytes)));
        }
        if (is_wanted && !metadata_ && total > min_bytes_for_ranges &&
            head.header("accept-ranges") == "bytes") {
            throw WorthReadingByRanges{static_cast<std::uint64_t>(total)};
        }
    };
    request.on_body = [&](std::string_view bytes) {
        file.write(bytes);
        hasher.update(bytes);
        done += bytes.size();
        if (total > 0) {
            reporter_.progress(label, done, total);
        }
    };
    try {
        if (const HttpResponse response = http_.send(std::move(request)).get(); !response.ok()) {
            throw index_refusal(response);
        }
    } catch (const WorthReadingByRanges& large) {
        fetch_metadata_by_ranges(large.size);
        return metadata_ && !is_wanted(*metadata_) ? std::nullopt : download();
    }

    const std::string actual = hasher.finish_hex();
    ListedHashes expected = listed_.hashes;
    if (!sha256_.empty()) {
        expected.emplace("sha256", sha256_);
    }
    try {
        require_listed_hashes(expected, MappedFile(staged).bytes(), actual,
                              listed_.address.shown());
    } catch (const Error&) {
        // Forget this address, since its content has changed.
        std::error_code ignored;
        fs::remove(memo_file(wheel_link_memo_kind, memo_key()), ignored);
        throw;
    }
    sha256_ = actual;
    fs::path kept = cache_.keep(staged, sha256_);
    remember();
    return kept;
}

}  // namespace khub
