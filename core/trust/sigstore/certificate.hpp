#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "trust/keys.hpp"
#include "trust/sigstore/trusted_root.hpp"

struct x509_st;
struct asn1_string_st;

namespace khub::sigstore {

/// Whom a certificate was issued to. Fields that the certificate does not state are empty.
struct Identity {
    /// The OpenID provider that vouched for the other fields.
    std::string issuer;
    /// E-mail addresses and URIs.
    Strings names;
    /// For a CI job: the repository that was built, and the workflow that signed.
    std::string repository;
    std::string workflow;

    /// `SUBJECT via ISSUER`: how locks and messages name this signer. For a CI job, SUBJECT is the
    /// repository, because workflow and tag names change more often.
    [[nodiscard]] std::string signer() const;
};

class Certificate {
public:
    /// Throws `Errc::integrity`.
    static Certificate from_der(std::string_view der);

    [[nodiscard]] x509_st* get() const { return certificate_.get(); }
    [[nodiscard]] PublicKey public_key() const;
    [[nodiscard]] Identity identity() const;
    [[nodiscard]] bool is_for_code_signing() const;

private:
    explicit Certificate(std::shared_ptr<x509_st> certificate)
        : certificate_(std::move(certificate)) {}
    std::shared_ptr<x509_st> certificate_;
};

/// Throws `Errc::invalid_input`.
Certificate certificate_of(const TrustedAuthority& authority);

/// Throws `Errc::integrity` for a malformed time.
Time time_of(const asn1_string_st* time);

}  // namespace khub::sigstore
