#include "install/inventory/verification.hpp"

#include <fmt/format.h>
#include "install/fetch.hpp"
#include "store/installed.hpp"
#include "store/staging.hpp"
#include "trust/digest.hpp"

namespace khub {
namespace {

Strings problems_of_copy(const InventoryEntry& entry) {
    const fs::path folder = folder_of(*entry.link);
    const auto text = read_file_if_exists(folder / metadata_file, max_metadata_bytes);
    if ((text ? sha256_hex(*text) : "") != entry.link->details.optional_string("metadata_sha256")) {
        return {fmt::format("`{}` was changed in the environment's copy", metadata_file)};
    }
    if (const auto digest = text ? Metadata::parse(*text, metadata_file).digest : std::nullopt) {
        return digest_violations(*digest, folder);
    }
    if (entry.receipt) {
        return digest_violations(compute_digest(entry.build.folder), folder);
    }
    return {"the copy cannot be checked: the build has no digest, and the cache no longer has it"};
}

}  // namespace

InstallationCheck verify_installed(Services& services, const InventoryEntry& entry) {
    if (entry.link && entry.link->mode == LinkMode::copy) {
        return {problems_of_copy(entry),
                entry.link->details.optional_string("signer").value_or("")};
    }
    if (!entry.receipt) {
        return {{"the cache no longer has it"}, ""};
    }
    Strings problems;
    for (const Damage& damage : entry.store->verify(*entry.receipt)) {
        problems.push_back(damage.to_string());
    }
    if (!problems.empty()) {
        return {problems, ""};
    }
    // The receipt could have been changed with the files, so the digest and the signature count
    // too.
    const Receipt& receipt = *entry.receipt;
    StagedBuild files{.folder = entry.build.folder, .files = receipt.build.files};
    for (std::size_t index = 0; index < receipt.stored.size(); ++index) {
        files.sha256[receipt.build.files[index].path] = receipt.stored[index].sha256;
    }
    try {
        const Build verified = verify_staged(
            services, {receipt.repo, entry.build.version, entry.build.revision, receipt.commit},
            {.variant = receipt.build.variant, .files_hash = receipt.build.files_hash}, files);
        return {{}, verified.signer};
    } catch (const Error& error) {
        problems = error.notes();
        problems.insert(problems.begin(), error.message());
    }
    return {problems, ""};
}

}  // namespace khub
