// Git LFS: the batch call, and uploads in one piece or in parts.

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "api/call.hpp"
#include "api/routes.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"
#include "common/hmac.hpp"
#include "model/history.hpp"

namespace khub::registry {
namespace {

/// Permission to upload one LFS object. Clients send no token with an object's bytes, so the ticket
/// is signed and put in the URL, where any process of the registry can check it.
struct UploadTicket {
    std::string repo_id;
    std::string token_id;
    std::string sha256;
    std::uint64_t size = 0;
    /// 0 when the object comes in one piece.
    std::uint64_t part_bytes = 0;
    /// Separates the parts of two concurrent uploads of the same object.
    std::string upload_id;
    Timestamp expires_at = 0;

    static UploadTicket issue(Call& call, const Repo& repo, std::string sha256, std::uint64_t size,
                              bool in_parts);
    /// Reads the call's ticket, and has the call act as its token. Throws a 403 if the ticket is
    /// forged or expired, or the token has been revoked.
    static UploadTicket redeem(Call& call);

    /// Returns the query string `ticket=...`.
    [[nodiscard]] std::string to_query(const Registry& registry) const;

    [[nodiscard]] std::uint64_t part_count() const;
    /// Parts count from 1.
    [[nodiscard]] std::uint64_t part_size(std::uint64_t part) const;
    [[nodiscard]] std::string part_key(std::uint64_t part) const;
};

constexpr Timestamp lifetime = Timestamp{12} * 3600 * 1000;
constexpr std::uint64_t max_parts = 1000;

std::string signature_of(const Registry& registry, std::string_view fields) {
    return to_hex(hmac_sha256(registry.upload_key, fields));
}

UploadTicket UploadTicket::issue(Call& call, const Repo& repo, std::string sha256,
                                 std::uint64_t size, bool in_parts) {
    const auto part_bytes = std::max(call.registry.options.part_bytes, size / max_parts + 1);
    return {repo.id,
            call.require_token().id,
            std::move(sha256),
            size,
            in_parts && size > part_bytes ? part_bytes : 0,
            random_hex(12),
            now() + lifetime};
}

UploadTicket UploadTicket::redeem(Call& call) {
    const auto text = call.query.get("ticket");
    const auto dot = text.rfind('.');
    const auto signed_part = text.substr(0, dot);
    if (!same_secret(text.substr(dot + 1), signature_of(call.registry, signed_part))) {
        throw Refusal(403, "the upload's URL is not one that this registry gave out");
    }
    const auto fields = split(signed_part, '.');
    const auto number = [&](std::size_t index) { return parse_integer(fields.at(index)).value(); };
    UploadTicket ticket{fields.at(0),
                        fields.at(1),
                        fields.at(2),
                        static_cast<std::uint64_t>(number(3)),
                        static_cast<std::uint64_t>(number(4)),
                        fields.at(5),
                        number(6)};
    auto token = find_token_by_id(call.registry.database, ticket.token_id);
    if (!token || ticket.expires_at < now()) {
        throw Refusal(403, "the upload's URL, or the token that asked for it, is no longer valid");
    }
    call.act_as(std::move(*token));
    return ticket;
}

std::string UploadTicket::to_query(const Registry& registry) const {
    const auto fields = fmt::format("{}.{}.{}.{}.{}.{}.{}", repo_id, token_id, sha256, size,
                                    part_bytes, upload_id, expires_at);
    return fmt::format("ticket={}.{}", fields, signature_of(registry, fields));
}

std::uint64_t UploadTicket::part_count() const {
    return part_bytes == 0 ? 0 : (size + part_bytes - 1) / part_bytes;
}

std::uint64_t UploadTicket::part_size(std::uint64_t part) const {
    return std::min(part_bytes, size - (part - 1) * part_bytes);
}

std::string UploadTicket::part_key(std::uint64_t part) const {
    return fmt::format("{}{}-{}", parts_prefix, upload_id, part);
}

constexpr std::size_t max_batch_objects = 1000;

Value object_error(int code, const std::string& message) {
    return Value::object({{"code", code}, {"message", message}});
}

Value link_to(const std::string& url) {
    return Value::object({{"href", url}});
}

bool has_object(Call& call, const std::string& repo_id, const std::string& sha256,
                std::uint64_t size) {
    const auto content = find_content(call.registry.database, repo_id, sha256);
    return content && content->sha256 == sha256 && content->size == size;
}

/// Shares the object from another repository that the caller may read. Returns true if that worked,
/// so that no upload is needed.
bool adopt_object(Call& call, const Repo& repo, const std::string& sha256, std::uint64_t size) {
    Row parameters{sha256, size};
    const auto statement = fmt::format(
        "SELECT repo_id FROM contents JOIN repos ON id = repo_id "
        "WHERE sha256 = $1 AND content_id = $1 AND size = $2 AND stored = 1 AND {} LIMIT 1",
        call.visibility().condition(parameters));
    const auto holders = call.registry.database.query(statement, parameters);
    // If the blob itself was lost, have the client upload it again.
    if (holders.empty() || call.registry.storage.blobs().size_of(blob_key(sha256)) != size) {
        return false;
    }
    call.registry.database.write(
        [&](Sql& sql) { share_content(sql, holders[0][0].text, repo.id, sha256); });
    return has_object(call, repo.id, sha256, size);
}

Value upload_action(const Call& call, const UploadTicket& ticket) {
    const auto url = call.base_url() + "/api/lfs/uploads";
    const auto query = ticket.to_query(call.registry);
    auto action = link_to(url + '?' + query);
    if (ticket.part_count() != 0) {
        auto header = Value::object({{"chunk_size", std::to_string(ticket.part_bytes)}});
        for (std::uint64_t part = 1; part <= ticket.part_count(); ++part) {
            header.append(fmt::format("{:05}", part), fmt::format("{}/{}?{}", url, part, query));
        }
        action.set("header", std::move(header));
    }
    return action;
}

Response batch(Call& call) {
    const auto body = call.json();
    const auto& operation = body.at("operation").as_string();
    if (operation != "upload" && operation != "download") {
        throw Refusal(400, "`operation` must be `upload` or `download`");
    }
    const auto repo = operation == "upload" ? call.writable_repo() : call.readable_repo();
    const auto& objects = body.at("objects").items();
    if (objects.size() > max_batch_objects) {
        throw Refusal(413, fmt::format("a batch may have up to {} objects", max_batch_objects));
    }
    const bool in_parts = contains(body.strings_or_empty("transfers"), "multipart");
    const auto objects_url = call.base_url() + repo->name.web_path() + ".git/info/lfs/objects/";
    const auto limit = call.registry.options.max_file_bytes;

    Value answers = Value::array();
    for (const auto& object : objects) {
        const auto& oid = object.at("oid").as_string();
        const auto size = object.at("size").as_size();
        auto answer = Value::object({{"oid", oid}, {"size", size}});
        if (!is_hex(oid, 64)) {
            answer.set("error", object_error(422, "`oid` must be a SHA-256 in lower-case hex"));
        } else if (operation == "download" && has_object(call, repo->id, oid, size)) {
            answer.set("actions", Value::object({{"download", link_to(objects_url + oid)}}));
        } else if (operation == "download") {
            answer.set("error", object_error(404, "the repository has no such object"));
        } else if (size > limit) {
            answer.set("error", object_error(413, "a file may have up to " + format_size(limit)));
        } else if (!adopt_object(call, *repo, oid, size)) {
            const auto ticket = UploadTicket::issue(call, *repo, oid, size, in_parts);
            answer.set("actions", Value::object({{"upload", upload_action(call, ticket)},
                                                 {"verify", link_to(objects_url + "verify")}}));
        }
        answers.push_back(std::move(answer));
    }
    return Response::of_text(to_json(Value::object({{"transfer", "basic"}, {"objects", answers}})),
                             "application/vnd.git-lfs+json");
}

Response verify(Call& call) {
    const auto repo = call.writable_repo();
    const auto body = call.json();
    if (!has_object(call, repo->id, body.at("oid").as_string(), body.at("size").as_size())) {
        throw Refusal(404, "the object has not been uploaded");
    }
    return Response::of_json(Value::object());
}

void accept_object(Call& call, const UploadTicket& ticket, const StagedFile& file) {
    if (file.sha256() != ticket.sha256) {
        throw Refusal(422,
                      fmt::format("the bytes hash to {}, not to {}", file.sha256(), ticket.sha256));
    }
    store_contents(call.registry.storage, ticket.repo_id,
                   {{{ticket.sha256, ticket.sha256, "", file.size()}, file.path()}});
    call.edit(Repo{ticket.repo_id}, [&](Editor& editor) {
        editor.record("upload", fmt::format("{} {}", ticket.sha256, ticket.size));
    });
    call.registry.compressor.request(ticket.sha256, ticket.size, Compressor::Turn::first)
        .wait_for(publisher_patience);
}

/// Takes a whole object, or one part.
class ObjectReceiver final : public Receiver {
public:
    explicit ObjectReceiver(Call& call)
        : call_(call), ticket_(UploadTicket::redeem(call)), file_(call.registry.storage.staging()) {
        if (const auto text = call.parameter("part"); !text.empty()) {
            part_ = static_cast<std::uint64_t>(parse_integer(text).value_or(0));
            if (part_ == 0 || part_ > ticket_.part_count()) {
                throw Refusal(404, "the upload has no such part");
            }
        }
    }

    [[nodiscard]] std::uint64_t limit() const override {
        return part_ == 0 ? ticket_.size : ticket_.part_size(part_);
    }

    void receive(std::string_view bytes) override { file_.write(bytes); }

    Response finish() override {
        file_.finish();
        if (file_.size() != limit()) {
            throw Refusal(400, fmt::format("{} bytes came, not {}", file_.size(), limit()));
        }
        if (part_ == 0) {
            accept_object(call_, ticket_, file_);
        } else {
            // Store the part in the shared blob store, because another registry process may
            // complete the upload.
            call_.registry.storage.blobs().put(ticket_.part_key(part_), file_.path());
        }
        auto response = Response::of_json(Value::object());
        response.headers.emplace_back("ETag", '"' + file_.sha256() + '"');
        return response;
    }

private:
    Call& call_;
    UploadTicket ticket_;
    StagedFile file_;
    std::uint64_t part_ = 0;
};

std::unique_ptr<Receiver> open_upload(Call& call) {
    return std::make_unique<ObjectReceiver>(call);
}

// The list of parts in the request's body is ignored, because the whole object's hash is checked.
Response complete(Call& call) {
    const auto ticket = UploadTicket::redeem(call);
    auto& blobs = call.registry.storage.blobs();
    if (ticket.part_count() == 0) {
        throw Refusal(400, "this upload has no parts");
    }
    StagedFile whole(call.registry.storage.staging());
    for (std::uint64_t part = 1; part <= ticket.part_count(); ++part) {
        if (blobs.size_of(ticket.part_key(part)) == ticket.part_size(part)) {
            blobs.open(ticket.part_key(part), {0, ticket.part_size(part)})
                ->drain([&](std::string_view piece) { whole.write(piece); });
        } else if (has_object(call, ticket.repo_id, ticket.sha256, ticket.size)) {
            // The upload is already complete, so the client is retrying after a lost response.
            return Response::of_json(Value::object());
        } else {
            throw Refusal(400, fmt::format("part {} has not been uploaded", part));
        }
    }
    whole.finish();
    accept_object(call, ticket, whole);
    for (std::uint64_t part = 1; part <= ticket.part_count(); ++part) {
        blobs.remove(ticket.part_key(part));
    }
    return Response::of_json(Value::object());
}

}  // namespace

void redeem_upload_url(Call& call) {
    UploadTicket::redeem(call);
}

Routes lfs_routes() {
    return {{"POST", "{web}.git/info/lfs/objects/batch", "lfs-batch", Gate::reader, batch},
            {"POST", "{web}.git/info/lfs/objects/verify", "lfs-verify", Gate::token, verify},
            {"PUT", "/api/lfs/uploads", "lfs-upload", Gate::ticket, nullptr, open_upload},
            {"PUT", "/api/lfs/uploads/{part}", "lfs-upload", Gate::ticket, nullptr, open_upload},
            {"POST", "/api/lfs/uploads", "lfs-complete", Gate::ticket, complete}};
}

}  // namespace khub::registry
