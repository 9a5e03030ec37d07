#include "trust/sigstore/certificate.hpp"

#include <fmt/format.h>
#include <openssl/ct.h>
#include <openssl/ts.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <ctime>

#include "base/error.hpp"
#include "trust/openssl.hpp"
#include "trust/sigstore/verify.hpp"

namespace khub::sigstore {
namespace {

// Fulcio's extensions, by the last arc of their object id.
constexpr int bare_issuer_arc = 1;
constexpr int issuer_arc = 8;
constexpr int build_signer_arc = 9;
constexpr int source_repository_arc = 12;

std::string text_of(const ASN1_STRING* string) {
    return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(string)),
            static_cast<std::size_t>(ASN1_STRING_length(string))};
}

std::string fulcio_extension(const X509* certificate, int arc) {
    const std::string id = fmt::format("1.3.6.1.4.1.57264.1.{}", arc);
    const auto object = openssl::own_new(OBJ_txt2obj(id.c_str(), 1), ASN1_OBJECT_free);
    const int index = X509_get_ext_by_OBJ(certificate, object.get(), -1);
    if (index < 0) {
        return {};
    }
    std::string content = text_of(X509_EXTENSION_get_data(X509_get_ext(certificate, index)));
    // Fulcio's older extensions hold plain text, and its newer extensions a DER string.
    if (arc < issuer_arc) {
        return content;
    }
    const auto string = openssl::decode(d2i_ASN1_UTF8STRING, ASN1_UTF8STRING_free, content);
    if (!string) {
        throw Error(Errc::integrity,
                    fmt::format("its certificate's extension {} is malformed", id));
    }
    return text_of(string.get());
}

Strings alternative_names(const X509* certificate) {
    const auto entries = openssl::own(static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(
                                          certificate, NID_subject_alt_name, nullptr, nullptr)),
                                      GENERAL_NAMES_free);
    Strings names;
    for (int i = 0; i < sk_GENERAL_NAME_num(entries.get()); ++i) {
        const GENERAL_NAME* name = sk_GENERAL_NAME_value(entries.get(), i);
        if (name->type == GEN_EMAIL || name->type == GEN_URI) {
            names.push_back(text_of(name->d.ia5));
        }
    }
    return names;
}

}  // namespace

std::string Identity::signer() const {
    return fmt::format("{} via {}", repository.empty() ? join(names, ",") : repository, issuer);
}

Certificate Certificate::from_der(std::string_view der) {
    auto certificate = openssl::decode(d2i_X509, X509_free, der);
    if (!certificate || X509_get0_pubkey(certificate.get()) == nullptr) {
        throw Error(Errc::integrity, "its certificate is malformed");
    }
    return Certificate(std::move(certificate));
}

PublicKey Certificate::public_key() const {
    return PublicKey(openssl::own_new(X509_get_pubkey(get()), EVP_PKEY_free));
}

Identity Certificate::identity() const {
    const std::string bare_issuer = fulcio_extension(get(), bare_issuer_arc);
    const std::string issuer = fulcio_extension(get(), issuer_arc);
    if (!issuer.empty() && !bare_issuer.empty() && issuer != bare_issuer) {
        throw Error(Errc::integrity, "its certificate names two different issuers");
    }
    return {.issuer = issuer.empty() ? bare_issuer : issuer,
            .names = alternative_names(get()),
            .repository = fulcio_extension(get(), source_repository_arc),
            .workflow = fulcio_extension(get(), build_signer_arc)};
}

bool Certificate::is_for_code_signing() const {
    // Check that both extensions exist: OpenSSL reports every usage as allowed if one is absent.
    const std::uint32_t flags = X509_get_extension_flags(get());
    return (flags & EXFLAG_KUSAGE) != 0 && (flags & EXFLAG_XKUSAGE) != 0 &&
           (flags & EXFLAG_CA) == 0 && (X509_get_key_usage(get()) & KU_DIGITAL_SIGNATURE) != 0 &&
           (X509_get_extended_key_usage(get()) & XKU_CODE_SIGN) != 0;
}

Certificate certificate_of(const TrustedAuthority& authority) {
    try {
        return Certificate::from_der(authority.certificate);
    } catch (const Error&) {
        throw Error(Errc::invalid_input, "the trusted root holds a malformed certificate");
    }
}

Time time_of(const asn1_string_st* time) {
    std::tm parts{};
    if (time == nullptr || ASN1_TIME_to_tm(time, &parts) != 1) {
        throw Error(Errc::integrity, "it holds a malformed time");
    }
    return static_cast<Time>(timegm(&parts)) * 1000;
}

namespace {

using openssl::own;
using openssl::own_new;

void free_stack(STACK_OF(X509) * stack) {
    sk_X509_free(stack);
}

/// A store that trusts this certificate, and no system root.
auto store_of(const Certificate& anchor) {
    auto store = own_new(X509_STORE_new(), X509_STORE_free);
    X509_STORE_add_cert(store.get(), anchor.get());
    X509_STORE_set_flags(store.get(), X509_V_FLAG_PARTIAL_CHAIN);
    return store;
}

/// Whether `subject` names `issuer` as its issuer, without checking the signature. This tells a
/// certificate from an unknown authority apart from a forged one.
bool claims_issuer(X509* subject, const Certificate& issuer) {
    return X509_check_issued(issuer.get(), subject) == X509_V_OK;
}

// This function checks the validity periods itself, because OpenSSL accepts only one time and
// excludes a certificate's last second.
void verify_chain(const Certificate& leaf, const Certificate& issuer,
                  const std::vector<Time>& times) {
    const auto store = store_of(issuer);
    const auto context = own_new(X509_STORE_CTX_new(), X509_STORE_CTX_free);
    if (X509_STORE_CTX_init(context.get(), store.get(), leaf.get(), nullptr) != 1) {
        throw std::bad_alloc();
    }
    X509_STORE_CTX_set_flags(context.get(), X509_V_FLAG_X509_STRICT | X509_V_FLAG_NO_CHECK_TIME);
    if (X509_verify_cert(context.get()) != 1) {
        throw Error(
            Errc::integrity,
            fmt::format("its certificate chain does not hold: {}",
                        X509_verify_cert_error_string(X509_STORE_CTX_get_error(context.get()))));
    }
    const STACK_OF(X509)* path = X509_STORE_CTX_get0_chain(context.get());
    for (int i = 0; i < sk_X509_num(path); ++i) {
        const X509* certificate = sk_X509_value(path, i);
        const Period valid{.start = time_of(X509_get0_notBefore(certificate)),
                           .end = time_of(X509_get0_notAfter(certificate))};
        if (!std::ranges::all_of(times, [&](Time time) { return valid.holds(time); })) {
            throw Error(Errc::integrity, "its certificate was not valid at the time of signing");
        }
    }
}

void require_imprint(TS_RESP* response, std::string_view signature) {
    const auto context = own_new(TS_VERIFY_CTX_new(), TS_VERIFY_CTX_free);
    TS_VERIFY_CTX_set_flags(context.get(), TS_VFY_VERSION | TS_VFY_DATA);
    TS_VERIFY_CTX_set_data(context.get(),
                           BIO_new_mem_buf(signature.data(), static_cast<int>(signature.size())));
    if (TS_RESP_verify_response(context.get(), response) != 1) {
        throw Error(Errc::integrity, "its timestamp was not granted for this signature");
    }
}

std::string big_endian(std::uint64_t number, int bytes) {
    std::string text;
    for (int shift = 8 * (bytes - 1); shift >= 0; shift -= 8) {
        text.push_back(static_cast<char>(number >> shift));
    }
    return text;
}

std::string sct_field(std::size_t (*get)(const SCT*, unsigned char**), const SCT* sct) {
    unsigned char* data = nullptr;
    const std::size_t size = get(sct, &data);
    return size > 0 ? std::string(reinterpret_cast<const char*>(data), size) : std::string();
}

/// The bytes that the certificate log signed: the certificate as it was before the SCT was added
/// (RFC 6962, section 3.2).
std::string signed_precertificate(const SCT* sct, const Certificate& leaf,
                                  const Certificate& issuer) {
    const auto copy = own_new(X509_dup(leaf.get()), X509_free);
    X509_EXTENSION_free(
        X509_delete_ext(copy.get(), X509_get_ext_by_NID(copy.get(), NID_ct_precert_scts, -1)));
    const std::string content = openssl::encode(i2d_re_X509_tbs, copy.get());
    const std::string issuer_key =
        openssl::encode(i2d_X509_PUBKEY, X509_get_X509_PUBKEY(issuer.get()));
    const std::string extensions = sct_field(SCT_get0_extensions, sct);
    return big_endian(0, 2) + big_endian(SCT_get_timestamp(sct), 8) +
           big_endian(CT_LOG_ENTRY_TYPE_PRECERT, 2) + SignatureHash{}.of(issuer_key) +
           big_endian(content.size(), 3) + content + big_endian(extensions.size(), 2) + extensions;
}

}  // namespace

Time check_timestamp(std::string_view response, std::string_view signature,
                     const TrustedRoot& root) {
    const auto decoded = openssl::decode(d2i_TS_RESP, TS_RESP_free, response);
    if (!decoded) {
        throw Error(Errc::integrity, "its timestamp is malformed");
    }
    require_imprint(decoded.get(), signature);
    PKCS7* token = TS_RESP_get_token(decoded.get());
    const Time time = time_of(TS_TST_INFO_get_time(TS_RESP_get_tst_info(decoded.get())));

    for (const TrustedAuthority& authority : root.timestamp_authorities) {
        if (!authority.valid.holds(time)) {
            continue;
        }
        // Tokens from sigstore.dev carry no certificate, so `known` is the signer. Other
        // authorities' tokens carry a signing certificate that `known` issued.
        const Certificate known = certificate_of(authority);
        const auto given = own_new(sk_X509_new_null(), free_stack);
        sk_X509_push(given.get(), known.get());
        const auto signers = own(PKCS7_get0_signers(token, given.get(), 0), free_stack);
        X509* signer = sk_X509_value(signers.get(), 0);
        if (signer == nullptr || (signer != known.get() && !claims_issuer(signer, known))) {
            continue;
        }
        const auto store = store_of(known);
        X509_VERIFY_PARAM_set_time(X509_STORE_get0_param(store.get()), time / 1000);
        if (TS_RESP_verify_signature(token, given.get(), store.get(), nullptr) != 1) {
            throw Error(Errc::integrity, "its timestamp is not signed by the timestamp authority");
        }
        return time;
    }
    throw Error(Errc::untrusted,
                "its timestamp authority is not in the trusted root for that time");
}

Certificate check_chain(const Certificate& leaf, const std::vector<Time>& times,
                        const TrustedRoot& root) {
    for (const TrustedAuthority& authority : root.certificate_authorities) {
        if (!std::ranges::all_of(times, [&](Time time) { return authority.valid.holds(time); })) {
            continue;
        }
        if (Certificate issuer = certificate_of(authority); claims_issuer(leaf.get(), issuer)) {
            verify_chain(leaf, issuer, times);
            return issuer;
        }
    }
    throw Error(Errc::untrusted,
                "its certificate authority is not in the trusted root for that time");
}

void check_certificate_timestamp(const Certificate& leaf, const Certificate& issuer,
                                 const TrustedRoot& root) {
    const auto scts = own(static_cast<STACK_OF(SCT)*>(
                              X509_get_ext_d2i(leaf.get(), NID_ct_precert_scts, nullptr, nullptr)),
                          SCT_LIST_free);
    if (sk_SCT_num(scts.get()) < 1) {
        throw Error(Errc::untrusted, "its certificate is in no certificate log");
    }
    for (int i = 0; i < sk_SCT_num(scts.get()); ++i) {
        const SCT* sct = sk_SCT_value(scts.get(), i);
        const TrustedLog* log = find_log(root.certificate_logs, sct_field(SCT_get0_log_id, sct));
        if (log == nullptr || !log->valid.holds(static_cast<Time>(SCT_get_timestamp(sct)))) {
            continue;
        }
        if (!key_of(*log).verifies(signed_precertificate(sct, leaf, issuer),
                                   sct_field(SCT_get0_signature, sct), SignatureHash{})) {
            throw Error(Errc::integrity,
                        "its certificate's timestamp is not the certificate log's");
        }
        return;
    }
    throw Error(Errc::untrusted, "its certificate log is not in the trusted root for that time");
}

}  // namespace khub::sigstore
