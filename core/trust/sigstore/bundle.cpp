#include "trust/sigstore/bundle.hpp"

#include <cctype>
#include <ctime>

#include "base/encoding.hpp"
#include "base/json.hpp"

namespace khub::sigstore {

std::string read_bytes(const Value& value) {
    // Some early Sigstore clients put line breaks in their base64.
    auto bytes = from_base64(replace_all(value.as_string(), "\n", ""));
    if (!bytes) {
        throw value.error(fmt::format("`{}` is not base64", value.key()));
    }
    return std::move(*bytes);
}

std::string read_bytes(const Value& object, std::string_view key) {
    const Value* member = object.find(key);
    return member != nullptr ? read_bytes(*member) : std::string();
}

std::uint64_t read_unsigned(const Value& object, std::string_view key) {
    const Value* member = object.find(key);
    if (member == nullptr) {
        return 0;
    }
    if (member->is_integer()) {
        return member->as_size();
    }
    const auto number = parse_integer(member->as_string());
    if (!number || *number < 0) {
        throw member->error(fmt::format("`{}` is not a count", key));
    }
    return static_cast<std::uint64_t>(*number);
}

std::int64_t read_time(const Value& value) {
    std::tm time{};
    const char* rest = strptime(value.as_string().c_str(), "%Y-%m-%dT%H:%M:%S", &time);
    std::int64_t milliseconds = 0;
    if (rest != nullptr && *rest == '.') {
        std::int64_t scale = 100;
        for (++rest; std::isdigit(static_cast<unsigned char>(*rest)) != 0; ++rest, scale /= 10) {
            milliseconds += (*rest - '0') * scale;
        }
    }
    std::tm zone{};
    rest = rest != nullptr ? strptime(rest, "%z", &zone) : nullptr;
    if (rest == nullptr || *rest != '\0') {
        throw value.error(fmt::format("`{}` is not an RFC 3339 time", value.as_string()));
    }
    return (timegm(&time) - zone.tm_gmtoff) * 1000 + milliseconds;
}

namespace {

constexpr std::string_view current_media_type = "application/vnd.dev.sigstore.bundle.v0.3+json";

void require_known_media_type(const std::string& type) {
    for (const char* version : {"0.1", "0.2", "0.3"}) {
        if (type == fmt::format("application/vnd.dev.sigstore.bundle+json;version={}", version)) {
            return;
        }
    }
    if (type != current_media_type) {
        throw Error(Errc::untrusted, fmt::format("its media type `{}` is unknown", type));
    }
}

const std::vector<Value>& witnesses(const Value& object, std::string_view key) {
    const auto& items = object.items_or_empty(key);
    if (items.size() > max_bundle_witnesses) {
        throw object.error(fmt::format("`{}` has over {} items", key, max_bundle_witnesses));
    }
    return items;
}

InclusionProof read_proof(const Value& value) {
    InclusionProof proof;
    proof.index = read_unsigned(value, "logIndex");
    proof.tree_size = read_unsigned(value, "treeSize");
    proof.root_hash = read_bytes(value, "rootHash");
    for (const Value& hash : value.items_or_empty("hashes")) {
        proof.hashes.push_back(read_bytes(hash));
    }
    proof.checkpoint = value.at("checkpoint").at("envelope").as_string();
    return proof;
}

LogEntry read_log_entry(const Value& value) {
    LogEntry entry;
    entry.log_id = read_bytes(value.at("logId").at("keyId"));
    entry.index = read_unsigned(value, "logIndex");
    entry.kind = value.at("kindVersion").at("kind").as_string();
    entry.version = value.at("kindVersion").at("version").as_string();
    entry.body = read_bytes(value.at("canonicalizedBody"));
    entry.integrated_time = read_unsigned(value, "integratedTime");
    if (const Value* promise = value.find("inclusionPromise")) {
        entry.promise = read_bytes(*promise, "signedEntryTimestamp");
    }
    if (const Value* proof = value.find("inclusionProof")) {
        entry.proof = read_proof(*proof);
    }
    return entry;
}

void read_material(const Value& material, Bundle& bundle) {
    if (const Value* certificate = material.find("certificate")) {
        bundle.certificate = read_bytes(*certificate, "rawBytes");
    } else if (const Value* chain = material.find("x509CertificateChain")) {
        // Only the leaf is read, because authorities must come from the trusted root, never from
        // the bundle.
        const auto& certificates = chain->items_or_empty("certificates");
        bundle.certificate = certificates.empty() ? "" : read_bytes(certificates[0], "rawBytes");
    }
    if (bundle.certificate.empty()) {
        const Value* key = material.find("publicKey");
        if (key == nullptr) {
            throw material.error("it names neither a certificate nor a key");
        }
        bundle.key_hint = key->optional_string("hint").value_or("");
    }
    for (const Value& entry : witnesses(material, "tlogEntries")) {
        bundle.log_entries.push_back(read_log_entry(entry));
    }
    if (const Value* data = material.find("timestampVerificationData")) {
        for (const Value& timestamp : witnesses(*data, "rfc3161Timestamps")) {
            bundle.timestamps.push_back(read_bytes(timestamp, "signedTimestamp"));
        }
    }
}

void read_message_signature(const Value& message, Bundle& bundle) {
    bundle.signature = read_bytes(message.at("signature"));
    if (const Value* digest = message.find("messageDigest")) {
        const std::string& algorithm = digest->at("algorithm").as_string();
        bundle.hash = SignatureHash::from_protobuf_name(algorithm);
        if (!bundle.hash) {
            throw Error(Errc::untrusted, fmt::format("its hash `{}` is unknown", algorithm));
        }
        bundle.stated_digest = read_bytes(*digest, "digest");
    }
}

void read_envelope(const Value& envelope, Bundle& bundle) {
    const auto& signatures = envelope.items_or_empty("signatures");
    if (signatures.size() != 1) {
        throw envelope.error("its envelope must have exactly one signature");
    }
    bundle.signature = read_bytes(signatures[0].at("sig"));
    bundle.envelope = Envelope{.payload_type = envelope.at("payloadType").as_string(),
                               .payload = read_bytes(envelope, "payload")};
}

Bundle read_bundle(const Value& document) {
    require_known_media_type(document.at("mediaType").as_string());
    Bundle bundle;
    read_material(document.at("verificationMaterial"), bundle);
    const Value* envelope = document.find("dsseEnvelope");
    if (envelope == nullptr) {
        read_message_signature(document.at("messageSignature"), bundle);
    } else if (document.find("messageSignature") == nullptr) {
        read_envelope(*envelope, bundle);
    } else {
        throw document.error("it has both a message signature and an envelope");
    }
    return bundle;
}

}  // namespace

std::string Envelope::signed_bytes() const {
    return fmt::format("DSSEv1 {} {} {} {}", payload_type.size(), payload_type, payload.size(),
                       payload);
}

Bundle Bundle::parse(std::string_view text) {
    if (text.size() > max_bundle_bytes) {
        throw Error(Errc::integrity,
                    fmt::format("the bundle is larger than {}", format_size(max_bundle_bytes)));
    }
    try {
        return read_bundle(parse_json(text, "the bundle"));
    } catch (const Error& error) {
        throw error.code() == Errc::untrusted ? error : error.with_code(Errc::integrity);
    }
}

std::string sign_with_key(std::string_view artifact, const PrivateKey& key) {
    const PublicKey public_key = key.public_key();
    const SignatureHash hash = public_key.usual_hash();
    const Value hint = Value::object({{"hint", to_base64(public_key.id())}});
    const Value digest = Value::object(
        {{"algorithm", hash.protobuf_name}, {"digest", to_base64(hash.of(artifact))}});
    const Value signature =
        Value::object({{"messageDigest", digest}, {"signature", to_base64(key.sign(artifact))}});
    return to_json(Value::object({{"mediaType", current_media_type},
                                  {"verificationMaterial", Value::object({{"publicKey", hint}})},
                                  {"messageSignature", signature}})) +
           "\n";
}

}  // namespace khub::sigstore
