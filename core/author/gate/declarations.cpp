#include <fmt/format.h>

#include "author/build/kernel_source.hpp"
#include "author/gate/build_check.hpp"
#include "trust/digest.hpp"

namespace khub {
namespace {

void check_metadata(const BuildCheck& check, const Metadata& metadata) {
    if (metadata.digest) {
        for (std::string& violation : digest_violations(*metadata.digest, check.build.folder)) {
            check.error("digest", "the digest does not match: " + violation);
        }
    }
    const std::string& backend = check.build.name.backend;
    if (!backend.empty() && metadata.backend && *metadata.backend != backend) {
        check.error("backend", fmt::format("its name says the backend `{}`, but {} says `{}`",
                                           backend, metadata_file, *metadata.backend));
    }
    if (check.source == nullptr) {
        return;
    }
    const Manifest& manifest = check.source->manifest;
    if (metadata.name && python_name(*metadata.name) != python_name(manifest.name)) {
        check.error("name", fmt::format("{} has the name `{}`, but {} has `{}`", metadata_file,
                                        *metadata.name, manifest_file, manifest.name));
    }
    if (metadata.version && manifest.version && metadata.version != manifest.version) {
        check.error("version",
                    fmt::format("{} has version {}, but {} has version {}", metadata_file,
                                *metadata.version, manifest_file, *manifest.version));
    }
}

void check_bounds(const BuildCheck& check, std::string_view subject,
                  const std::optional<Version>& version, VersionBounds bounds) {
    // A name has no patch level, so `torch29` may well have been built with 2.9.1.
    if (bounds.min) {
        bounds.min = bounds.min->major_minor();
    }
    if (version && !bounds.allows(*version)) {
        check.error("bounds", fmt::format("it is built for {} {}, but {} allows {}", subject,
                                          version->to_string(), manifest_file, bounds.to_string()));
    }
}

void check_name(const BuildCheck& check, const Manifest& manifest) {
    const VariantName& name = check.build.name;
    if (!name.backend.empty() && !contains(manifest.backends, name.backend)) {
        check.error("backend",
                    fmt::format("the backend `{}` is not among those of {} ({})", name.backend,
                                manifest_file, join(manifest.backends, ", ")));
    }
    check_bounds(check, name.backend, name.toolkit, manifest.backend_table(name.backend).toolkit);
    if (name.framework == Framework::torch &&
        manifest.framework.kind == FrameworkTable::Kind::torch) {
        check_bounds(check, "Torch", name.framework_version, manifest.framework.versions);
    }
    const auto stable_abi = manifest.framework.stable_abi_of(name.backend);
    if (name.framework == Framework::torch_stable_abi && stable_abi &&
        stable_abi->major_minor() != name.framework_version) {
        check.error("bounds", fmt::format("it is named for Torch's stable ABI {}, but {} says {}",
                                          name.framework_version->to_string(), manifest_file,
                                          stable_abi->to_string()));
    }
}

}  // namespace

void check_declarations(BuildCheck& check) {
    if (check.build.metadata) {
        check_metadata(check, *check.build.metadata);
    }
    if (check.source != nullptr) {
        check_name(check, check.source->manifest);
    }
}

}  // namespace khub
