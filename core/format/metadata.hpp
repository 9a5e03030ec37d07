#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.hpp"
#include "base/value.hpp"
#include "base/version.hpp"
#include "format/spec.hpp"

namespace khub {

inline constexpr std::string_view metadata_file = "metadata.json";
inline constexpr std::string_view signature_file = "metadata.json.sigstore";
inline constexpr std::size_t max_metadata_bytes = std::size_t{4} << 20;

/// The hashes of a build's files, as its `metadata.json` states them.
struct Digest {
    HashKind algorithm = HashKind::sha256;
    /// From the path within the build to the hash in base64.
    std::map<std::string, std::string> files;

    friend bool operator==(const Digest&, const Digest&) = default;
};

/// What a build needs of a machine and an environment, beyond what its name says.
struct BuildNeeds {
    /// Absent means that the archs are unknown, which differs from an empty list.
    std::optional<Strings> archs;
    /// `khub.requires`: a predicate, or null.
    Value predicate;
    /// `khub.floors`, as the publisher measured them.
    Floors floors;
    Strings python_depends;
    /// Each names one version or a revision.
    std::vector<Requirement> kernel_depends;
    /// `khub.without-machine-code`: the entries of `archs` that have only code for the driver to
    /// compile, such as PTX. `archs` cannot express this, since `9.0+PTX` means machine code and
    /// PTX.
    Strings without_machine_code;

    friend bool operator==(const BuildNeeds&, const BuildNeeds&) = default;
};

/// A build's `metadata.json`. Old files lack most members, so all are optional.
struct Metadata {
    std::optional<std::string> name;
    /// The module's name, and the namespace of its operations.
    std::optional<std::string> id;
    std::optional<int> version;
    std::optional<std::string> license;
    std::optional<std::string> backend;
    /// `build-layout` is `zip`: the Python files lie in `<id>.zip`.
    bool zipped = false;
    BuildNeeds needs;
    std::optional<Digest> digest;
    /// The whole file, including members that have no field above.
    Value document = Value::object();

    /// Throws `Errc::invalid_input`; `origin` names the text.
    static Metadata parse(std::string_view text, std::string_view origin);

    /// The text of `metadata.json`: `document`, updated with the fields above.
    [[nodiscard]] std::string to_text() const;
};

/// Reads `{repo-id, version}` or `{repo-id, revision}`, as manifests and metadata have it.
Requirement read_kernel_dependency(const Value& entry);
Value write_kernel_dependency(const Requirement& dependency);

/// Python's bytecode, which is never uploaded, downloaded or hashed.
bool is_bytecode(std::string_view path);
/// Whether the digest must list this file of a build.
bool is_covered_by_digest(std::string_view path);

/// `khub.operations`: from a name to its Torch schema.
std::map<std::string, std::string> operations_in(const Metadata& metadata);

}  // namespace khub
