#include "trust/sigstore/verify.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/json.hpp"

namespace khub::sigstore {
namespace {

constexpr std::string_view in_toto_type = "application/vnd.in-toto+json";

/// What logs and timestamp authorities vouch for.
struct Testimony {
    std::vector<Time> times;
    bool logged = false;
    /// Why an entry or a timestamp could not be checked.
    std::optional<Error> log_gap;
    std::optional<Error> timestamp_gap;
};

/// Runs `step`, and saves an `Errc::untrusted` error in `gap` instead of throwing it. An unknown
/// log or authority must not hide a later check that finds the signature invalid.
template <typename Step>
void attempt(std::optional<Error>& gap, Step step) {
    try {
        step();
    } catch (const Error& error) {
        error.rethrow_unless(Errc::untrusted);
        gap = error;
    }
}

bool statement_names(const Envelope& envelope, std::string_view artifact) {
    const std::string digest = to_hex(SignatureHash{}.of(artifact));
    try {
        const Value statement = parse_json(envelope.payload, "its statement");
        return std::ranges::any_of(statement.items_or_empty("subject"), [&](const Value& subject) {
            return subject.at("digest").optional_string("sha256") == digest;
        });
    } catch (const Error& error) {
        throw error.with_code(Errc::integrity);
    }
}

/// Checks that the bundle is about `artifact`. This needs no key, so it detects a changed file even
/// if the signer is unknown.
void check_subject(const Bundle& bundle, std::string_view artifact) {
    if (bundle.envelope && bundle.envelope->payload_type != in_toto_type) {
        throw Error(Errc::untrusted,
                    fmt::format("its payload type `{}` is unknown", bundle.envelope->payload_type));
    }
    if (bundle.envelope ? !statement_names(*bundle.envelope, artifact)
                        : bundle.hash && bundle.hash->of(artifact) != bundle.stated_digest) {
        throw Error(Errc::integrity, "it was made for other bytes");
    }
}

bool is_signed_by(const Bundle& bundle, std::string_view artifact, const PublicKey& key) {
    return bundle.envelope ? key.verifies(bundle.envelope->signed_bytes(), bundle.signature)
                           : key.verifies(artifact, bundle.signature, bundle.hash);
}

Testimony hear_witnesses(const Bundle& bundle, std::string_view artifact, std::string_view signer,
                         const TrustedRoot& root) {
    Testimony testimony;
    for (const std::string& timestamp : bundle.timestamps) {
        attempt(testimony.timestamp_gap, [&] {
            testimony.times.push_back(check_timestamp(timestamp, bundle.signature, root));
        });
    }
    for (const LogEntry& entry : bundle.log_entries) {
        attempt(testimony.log_gap, [&] {
            check_entry_body(entry, bundle, artifact, signer);
            check_inclusion(entry);
            const TrustedLog* log = find_log(root.signature_logs, entry.log_id);
            if (log == nullptr) {
                throw Error(Errc::untrusted, "its transparency log is not in the trusted root");
            }
            std::vector<Time> times = testimony.times;
            if (const auto time = check_log_signatures(entry, *log)) {
                times.push_back(*time);
            }
            if (!std::ranges::all_of(times, [&](Time time) { return log->valid.holds(time); })) {
                throw Error(Errc::untrusted,
                            "its transparency log is not in the trusted root for that time");
            }
            testimony.times = std::move(times);
            testimony.logged = true;
        });
    }
    return testimony;
}

}  // namespace

Identity verify_keyless(const Bundle& bundle, std::string_view artifact, const TrustedRoot& root) {
    check_subject(bundle, artifact);
    if (bundle.certificate.empty()) {
        throw Error(Errc::untrusted, "it was made with a key, and names no identity");
    }
    const Certificate leaf = Certificate::from_der(bundle.certificate);
    if (!is_signed_by(bundle, artifact, leaf.public_key())) {
        throw Error(Errc::integrity, "it does not verify under its certificate's key");
    }
    if (!leaf.is_for_code_signing()) {
        throw Error(Errc::integrity, "its certificate is not one for signing code");
    }

    const Testimony testimony = hear_witnesses(bundle, artifact, bundle.certificate, root);
    if (!testimony.times.empty()) {
        check_certificate_timestamp(leaf, check_chain(leaf, testimony.times, root), root);
    }
    if (!testimony.logged) {
        throw testimony.log_gap.value_or(Error(Errc::untrusted, "it is in no transparency log"));
    }
    if (testimony.times.empty()) {
        throw testimony.timestamp_gap.value_or(
            Error(Errc::untrusted, "nothing vouches for the time of signing"));
    }
    return leaf.identity();
}

PublicKey verify_with_keys(const Bundle& bundle, std::string_view artifact,
                           const std::vector<PublicKey>& keys, const TrustedRoot& root) {
    check_subject(bundle, artifact);
    if (!bundle.certificate.empty()) {
        throw Error(Errc::untrusted, "it was made with a certificate, and not with a key");
    }
    for (const PublicKey& key : keys) {
        if (is_signed_by(bundle, artifact, key)) {
            hear_witnesses(bundle, artifact, key.der(), root);
            return key;
        }
    }
    const std::string claimed = from_base64(bundle.key_hint).value_or("");
    if (std::ranges::any_of(keys, [&](const PublicKey& key) { return key.id() == claimed; })) {
        throw Error(Errc::integrity, "it does not verify under the key that it names");
    }
    throw Error(Errc::untrusted,
                claimed.empty()
                    ? "it was made with an unknown key"
                    : fmt::format("it was made with the unknown key:{}", to_hex(claimed)));
}

}  // namespace khub::sigstore
