#include <fmt/format.h>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "trust/sigstore/protobuf_json.hpp"
#include "trust/sigstore/steps.hpp"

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
    // `sha256` here is `SHA2_256` in a bundle.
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

}  // namespace khub::sigstore
