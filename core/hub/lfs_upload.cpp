#include "hub/lfs_upload.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "base/parallel.hpp"
#include "http/url.hpp"

namespace khub {
namespace {

constexpr const char* lfs_media_type = "application/vnd.git-lfs+json";
constexpr std::size_t objects_per_batch = 256;
constexpr std::size_t objects_in_flight = 4;
constexpr std::size_t parts_in_flight = 4;
/// A server may join and hash gigabytes before it answers.
constexpr int finishing_timeout_factor = 20;

/// The hub's instructions for uploading one object. The upload URLs carry their own authorization.
struct Transfer {
    const UploadFile* file = nullptr;
    /// Receives the bytes or, in a multipart upload, the final list of parts.
    std::string url;
    std::uint64_t part_size = 0;
    Strings part_urls;
    std::optional<std::string> verify_url;
};

Value describe(const UploadFile& file) {
    return Value::object({{"oid", file.sha256()}, {"size", file.size()}});
}

std::string read_url(const Value& value) {
    return Url::parse(value.as_string()).to_string();
}

void read_parts(const Value& header, Transfer& transfer) {
    const Value* chunk_size = header.find("chunk_size");
    if (chunk_size == nullptr) {
        return;
    }
    const std::int64_t size = chunk_size->is_string()
                                  ? parse_integer(chunk_size->as_string()).value_or(0)
                                  : chunk_size->as_integer();
    std::map<std::int64_t, std::string> urls;
    for (const Value& member : header.members()) {
        if (const auto number = parse_integer(member.key())) {
            urls[*number] = read_url(member);
        }
    }
    transfer.part_size = size > 0 ? static_cast<std::uint64_t>(size) : 0;
    if (size <= 0 || urls.size() != (transfer.file->size() - 1) / transfer.part_size + 1) {
        throw header.error(fmt::format("its parts do not add up to `{}`", transfer.file->path()));
    }
    for (auto& [number, url] : urls) {
        transfer.part_urls.push_back(std::move(url));
    }
}

/// Returns nothing if the hub already has the object.
std::optional<Transfer> read_transfer(const UploadFile& file, const Value& answer) {
    const auto& objects = answer.at("objects").items();
    const auto object = std::ranges::find_if(
        objects, [&](const Value& item) { return item.at("oid").as_string() == file.sha256(); });
    if (object == objects.end()) {
        throw answer.error(fmt::format("it leaves out `{}`", file.path()));
    }
    if (const Value* error = object->find("error")) {
        throw Error(Errc::failure, fmt::format("the hub refuses `{}`: {}", file.path(),
                                               error->optional_string("message").value_or("")));
    }
    const Value* actions = object->find("actions");
    const Value* upload = actions != nullptr ? actions->find("upload") : nullptr;
    if (upload == nullptr) {
        return std::nullopt;
    }
    Transfer transfer;
    transfer.file = &file;
    transfer.url = read_url(upload->at("href"));
    if (const Value* header = upload->find("header")) {
        read_parts(*header, transfer);
    }
    if (const Value* verify = actions->find("verify")) {
        transfer.verify_url = read_url(verify->at("href"));
    }
    return transfer;
}

std::vector<Transfer> ask_for_transfers(const HubWriter& writer,
                                        std::span<const UploadFile* const> files,
                                        const std::optional<std::string>& branch) {
    Value objects = Value::array();
    for (const UploadFile* file : files) {
        objects.push_back(describe(*file));
    }
    Value body = Value::object({{"operation", "upload"},
                                {"transfers", Strings{"basic", "multipart"}},
                                {"hash_algo", "sha256"},
                                {"objects", objects}});
    if (branch) {
        body.set("ref", Value::object({{"name", *branch}}));
    }
    const std::string url = writer.hub().web_url(writer.repo()) + ".git/info/lfs/objects/batch";
    const HttpResponse response =
        writer.hub().client().send(writer.post(url, body, lfs_media_type)).get();
    writer.require_ok(response, fmt::format("take files for `{}`", writer.repo().to_string()));
    return read_hub_answer(response, [&](const Value& answer) {
        std::vector<Transfer> transfers;
        for (const UploadFile* file : files) {
            if (auto transfer = read_transfer(*file, answer)) {
                transfers.push_back(std::move(*transfer));
            }
        }
        return transfers;
    });
}

class Uploader {
public:
    Uploader(const HubWriter& writer, Reporter& reporter, std::uint64_t total)
        : writer_(writer), reporter_(reporter), total_(total) {}

    void upload(const Transfer& transfer) {
        const UploadFile& file = *transfer.file;
        if (transfer.part_urls.empty()) {
            put(file, transfer.url, {.offset = 0, .length = file.size()});
        } else {
            const Value parts =
                Value::object({{"oid", file.sha256()}, {"parts", put_parts(transfer)}});
            HttpRequest completion = writer_.post(transfer.url, parts, lfs_media_type);
            completion.token.clear();
            send(std::move(completion), file);
        }
        if (transfer.verify_url) {
            send(writer_.post(*transfer.verify_url, describe(file), lfs_media_type), file);
        }
    }

private:
    HttpResponse send(HttpRequest request, const UploadFile& file) const {
        HttpClient& client = writer_.hub().client();
        request.timeout = client.options().timeout * finishing_timeout_factor;
        HttpResponse response = request.method == "PUT" ? writer_.upload(std::move(request))
                                                        : client.send(std::move(request)).get();
        writer_.require_ok(response, fmt::format("store `{}`", file.path()));
        return response;
    }

    HttpResponse put(const UploadFile& file, const std::string& url, ByteRange range) {
        // No token is sent. `token_origin` is set only so that errors can tell which host is the
        // hub.
        HttpRequest request{.method = "PUT",
                            .url = url,
                            .token_origin = Url::parse(writer_.hub().endpoint()).origin(),
                            .own_connection = true};
        file.send_with(request, range);
        // Count only bytes beyond the furthest try, so that a retry does not advance the progress
        // bar twice.
        std::uint64_t counted = 0;
        request.on_sent = [&](std::uint64_t sent) {
            if (sent > counted) {
                const std::lock_guard lock(mutex_);
                done_ += sent - std::exchange(counted, sent);
                reporter_.progress("uploading", done_, total_);
            }
        };
        return send(std::move(request), file);
    }

    Value put_parts(const Transfer& transfer) {
        const UploadFile& file = *transfer.file;
        std::vector<Value> parts(transfer.part_urls.size());
        parallel_for(parts.size(), parts_in_flight, [&](std::size_t i) {
            const std::uint64_t offset = i * transfer.part_size;
            const ByteRange range{offset, std::min(transfer.part_size, file.size() - offset)};
            const auto etag = put(file, transfer.part_urls[i], range).header("etag");
            if (!etag) {
                throw Error(Errc::network, fmt::format("the hub gave no ETag for part {} of `{}`",
                                                       i + 1, file.path()));
            }
            parts[i] = Value::object({{"partNumber", i + 1}, {"etag", *etag}});
        });
        return Value::array(std::move(parts));
    }

    const HubWriter& writer_;
    Reporter& reporter_;
    std::mutex mutex_;
    std::uint64_t done_ = 0;
    std::uint64_t total_;
};

}  // namespace

std::uint64_t upload_large_files(const HubWriter& writer, const std::vector<PlacedFile>& files,
                                 const std::optional<std::string>& branch, Reporter& reporter) {
    std::set<std::string_view> seen;
    std::vector<const UploadFile*> objects;
    for (const auto& [file, large] : files) {
        if (large && seen.insert(file.sha256()).second) {
            objects.push_back(&file);
        }
    }

    std::uint64_t uploaded = 0;
    for (std::span<const UploadFile* const> rest = objects; !rest.empty();) {
        const auto batch = rest.first(std::min(rest.size(), objects_per_batch));
        rest = rest.subspan(batch.size());
        const std::vector<Transfer> transfers = ask_for_transfers(writer, batch, branch);
        std::uint64_t total = 0;
        for (const Transfer& transfer : transfers) {
            total += transfer.file->size();
        }
        Uploader uploader(writer, reporter, total);
        parallel_for(transfers.size(), objects_in_flight,
                     [&](std::size_t i) { uploader.upload(transfers[i]); });
        uploaded += total;
    }
    return uploaded;
}

}  // namespace khub
