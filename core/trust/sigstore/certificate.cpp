#include "trust/sigstore/certificate.hpp"

#include <fmt/format.h>
#include <openssl/x509v3.h>

#include <ctime>

#include "base/error.hpp"
#include "trust/openssl.hpp"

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
    // The first extensions hold bare text, the later ones a DER string.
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
    // OpenSSL reports every usage for an extension that is absent.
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

}  // namespace khub::sigstore
