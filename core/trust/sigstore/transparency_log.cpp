#include <fmt/format.h>

#include <limits>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "trust/sigstore/bundle.hpp"
#include "trust/sigstore/verify.hpp"

namespace khub::sigstore {
namespace {

/// What a log entry says was signed, how and by whom.
struct Record {
    std::optional<SignatureHash> hash;
    std::string digest;
    std::string signature;
    std::string signer;
};

Record read_rekor1_record(const Value& hash, const Value& signature, const Value& pem) {
    // Rekor v1 writes `sha256` where a bundle writes `SHA2_256`.
    const std::string name = replace_all(hash.at("algorithm").as_string(), "sha", "SHA2_");
    return {.hash = SignatureHash::from_protobuf_name(name),
            .digest = from_hex(hash.at("value").as_string()).value_or(""),
            .signature = read_bytes(signature),
            .signer = pem_content(read_bytes(pem)).value_or("")};
}

Record read_rekor2_record(const Value& record) {
    const Value& data = record.at("data");
    const Value& verifier = record.at("signature").at("verifier");
    const Value* certificate = verifier.find("x509Certificate");
    return {
        .hash = SignatureHash::from_protobuf_name(data.at("algorithm").as_string()),
        .digest = read_bytes(data, "digest"),
        .signature = read_bytes(record.at("signature"), "content"),
        .signer = read_bytes(certificate != nullptr ? *certificate : verifier.at("publicKey"),
                             "rawBytes"),
    };
}

Record read_record(const LogEntry& entry) {
    const Value body = parse_json(entry.body, "its log entry");
    if (body.at("kind").as_string() != entry.kind ||
        body.at("apiVersion").as_string() != entry.version) {
        throw Error(Errc::integrity, "its log entry is not of the kind that it states");
    }
    const Value& spec = body.at("spec");
    if (entry.kind == "hashedrekord" && entry.version == "0.0.1") {
        const Value& signature = spec.at("signature");
        return read_rekor1_record(spec.at("data").at("hash"), signature.at("content"),
                                  signature.at("publicKey").at("content"));
    }
    if (entry.kind == "hashedrekord" && entry.version == "0.0.2") {
        return read_rekor2_record(spec.at("hashedRekordV002"));
    }
    if (entry.kind == "dsse" && entry.version == "0.0.1") {
        const auto& signatures = spec.at("signatures").items();
        if (signatures.size() != 1) {
            throw Error(Errc::integrity, "its log entry must record exactly one signature");
        }
        return read_rekor1_record(spec.at("payloadHash"), signatures[0].at("signature"),
                                  signatures[0].at("verifier"));
    }
    throw Error(Errc::untrusted, fmt::format("its log entry is of the unknown kind `{}` {}",
                                             entry.kind, entry.version));
}

std::string recorded_digest(const SignatureHash& hash, const LogEntry& entry, const Bundle& bundle,
                            std::string_view artifact) {
    if (!bundle.envelope) {
        return hash.of(artifact);
    }
    return hash.of(entry.kind == "dsse" ? bundle.envelope->payload
                                        : bundle.envelope->signed_bytes());
}

}  // namespace

void check_entry_body(const LogEntry& entry, const Bundle& bundle, std::string_view artifact,
                      std::string_view signer) {
    Record record;
    try {
        record = read_record(entry);
    } catch (const Error& error) {
        throw error.code() == Errc::untrusted ? error : error.with_code(Errc::integrity);
    }
    if (!record.hash || record.digest != recorded_digest(*record.hash, entry, bundle, artifact)) {
        throw Error(Errc::integrity, "its log entry records another file");
    }
    if (record.signature != bundle.signature) {
        throw Error(Errc::integrity, "its log entry records another signature");
    }
    if (record.signer != signer) {
        throw Error(Errc::integrity, "its log entry records another signer");
    }
}

namespace {

constexpr std::size_t hash_size = 32;
constexpr std::size_t key_hint_size = 4;
constexpr std::string_view signature_line_start = "\xE2\x80\x94 ";

/// A log's signed statement of its tree.
struct Checkpoint {
    /// The signed text: the origin, the size, the root hash and perhaps more, a line each.
    std::string_view note;
    Strings signature_lines;
};

Checkpoint split_checkpoint(std::string_view text) {
    const std::size_t gap = text.find("\n\n");
    if (gap == std::string_view::npos) {
        throw Error(Errc::integrity, "its checkpoint is not signed");
    }
    return {.note = text.substr(0, gap + 1), .signature_lines = split(text.substr(gap + 2), '\n')};
}

std::string node_hash(char prefix, std::string_view left, std::string_view right = {}) {
    return Hasher(HashKind::sha256).update({&prefix, 1}).update(left).update(right).finish();
}

/// Computes the tree's root hash as in RFC 9162, section 2.1.3.2. Returns nothing if the proof has
/// the wrong shape.
std::optional<std::string> root_from_proof(std::string_view body, const InclusionProof& proof) {
    if (proof.index >= proof.tree_size) {
        return std::nullopt;
    }
    std::uint64_t node = proof.index;
    std::uint64_t last = proof.tree_size - 1;
    std::string hash = node_hash(0, body);
    for (const std::string& sibling : proof.hashes) {
        if (last == 0 || sibling.size() != hash_size) {
            return std::nullopt;
        }
        if (node % 2 == 1 || node == last) {
            hash = node_hash(1, sibling, hash);
            for (; node % 2 == 0 && node != 0; node /= 2) {
                last /= 2;
            }
        } else {
            hash = node_hash(1, hash, sibling);
        }
        node /= 2;
        last /= 2;
    }
    return last == 0 ? std::optional(hash) : std::nullopt;
}

const InclusionProof& proof_of(const LogEntry& entry) {
    if (!entry.proof) {
        throw Error(Errc::untrusted, "its log entry has no inclusion proof");
    }
    return *entry.proof;
}

bool is_signed_by(const Checkpoint& checkpoint, const TrustedLog& log, const PublicKey& key) {
    for (const std::string& line : checkpoint.signature_lines) {
        if (!line.starts_with(signature_line_start)) {
            continue;
        }
        const std::string bytes = from_base64(line.substr(line.rfind(' ') + 1)).value_or("");
        // Skip the signature lines that witnesses add. Only the log's first line is verified, which
        // limits the work.
        if (bytes.size() > key_hint_size && log.id.starts_with(bytes.substr(0, key_hint_size))) {
            return key.verifies(checkpoint.note, bytes.substr(key_hint_size));
        }
    }
    return false;
}

}  // namespace

void check_inclusion(const LogEntry& entry) {
    const InclusionProof& proof = proof_of(entry);
    if (root_from_proof(entry.body, proof) != proof.root_hash) {
        throw Error(Errc::integrity, "its inclusion proof does not lead to the log's root");
    }
    const Strings lines = split(split_checkpoint(proof.checkpoint).note, '\n');
    if (lines.size() < 4 || lines[1] != std::to_string(proof.tree_size) ||
        lines[2] != to_base64(proof.root_hash)) {
        throw Error(Errc::integrity, "its checkpoint describes another tree than its proof");
    }
}

std::optional<Time> check_log_signatures(const LogEntry& entry, const TrustedLog& log) {
    const PublicKey key = key_of(log);
    if (!is_signed_by(split_checkpoint(proof_of(entry).checkpoint), log, key)) {
        throw Error(Errc::integrity, "its checkpoint is not signed by the log");
    }
    if (entry.promise.empty()) {
        return std::nullopt;
    }
    const std::string promised = fmt::format(
        R"({{"body":"{}","integratedTime":{},"logID":"{}","logIndex":{}}})", to_base64(entry.body),
        entry.integrated_time, to_hex(entry.log_id), entry.index);
    if (!key.verifies(promised, entry.promise) ||
        entry.integrated_time > std::numeric_limits<Time>::max() / 1000) {
        throw Error(Errc::integrity, "its signed entry timestamp is not the log's");
    }
    return static_cast<Time>(entry.integrated_time) * 1000;
}

}  // namespace khub::sigstore
