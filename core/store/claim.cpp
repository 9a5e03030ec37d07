#include "store/claim.hpp"

#include "base/encoding.hpp"
#include "base/json.hpp"

namespace khub {
namespace {

constexpr int claim_format = 1;

Claim read_claim(const fs::path& file, const RepoId& repo) {
    const Value record = parse_json(read_file_if_exists(file).value_or(""), file.native());
    require_known_format(record, claim_format, file.native());
    Claim claim{{repo, record.at("commit").as_string(), record.at("variant").as_string()},
                record.at("folder").as_bool(),
                record.at("blobs").as_strings(),
                record.at("process").as_string(),
                file};
    record_name(claim.key);
    for (const std::string& id : claim.blobs) {
        if (!is_hex(id, 40) && !is_hex(id, 64)) {
            throw record.error("a blob's id is malformed");
        }
    }
    return claim;
}

}  // namespace

std::string Claim::to_text() const {
    return to_pretty_json(Value::object({{"format", claim_format},
                                         {"commit", key.commit},
                                         {"variant", key.variant},
                                         {"folder", folder},
                                         {"blobs", blobs},
                                         {"process", process}})) +
           "\n";
}

std::vector<Claim> read_claims(const RepoLayout& layout, const RepoId& repo) {
    std::vector<Claim> claims;
    for (const std::string& name : list_folder(layout.claims())) {
        try {
            claims.push_back(read_claim(layout.claims() / name, repo));
        } catch (const Error& error) {
            if (error.code() != Errc::invalid_input) {
                throw;
            }
        }
    }
    return claims;
}

}  // namespace khub
