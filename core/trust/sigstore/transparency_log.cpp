#include <fmt/format.h>

#include <limits>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "trust/sigstore/steps.hpp"

namespace khub::sigstore {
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

/// RFC 9162, section 2.1.3.2. Nothing if the proof has the wrong shape.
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
        // Witnesses add lines of their own. The log's first line decides, which bounds the work.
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
