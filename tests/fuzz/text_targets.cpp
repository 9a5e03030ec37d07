#include <algorithm>
#include <limits>

#include "api/commit_reader.hpp"
#include "backend/backends.hpp"
#include "base/atomic_file.hpp"
#include "base/json.hpp"
#include "base/toml.hpp"
#include "binary/native_library.hpp"
#include "catalog/catalog.hpp"
#include "format/jinja.hpp"
#include "format/kernels_lock.hpp"
#include "format/license.hpp"
#include "format/lock.hpp"
#include "format/manifest.hpp"
#include "format/python_source.hpp"
#include "format/release.hpp"
#include "format/toml_editor.hpp"
#include "format/variant.hpp"
#include "fuzz_target.hpp"
#include "http/message.hpp"
#include "http/url.hpp"
#include "hub/browser_login.hpp"
#include "hub/hub_token.hpp"
#include "storage/aws_credentials.hpp"
#include "target/predicate.hpp"
#include "target/target_parser.hpp"
#include "trust/sigstore/verify.hpp"

namespace khub {
namespace {

/// For a type with `parse` and `to_text`.
template <typename Document>
void read_document(std::string_view input) {
    const std::string text = Document::parse(input, "input").to_text();
    require_property(read_back([&] { return Document::parse(text, "output").to_text(); }) == text,
                     "what was written is written again the same");
}

void read_license_expression(std::string_view input) {
    is_license_allowed(input, {"MIT", "GPL-2.0"});
    require_property(!is_license_allowed(input, {}), "an empty list allows nothing");
}

void read_manifest(std::string_view input) {
    Manifest manifest = Manifest::parse(input, "input");
    manifest.edition = std::max(manifest.edition, 5);
    manifest.license = manifest.license.value_or("MIT");
    const Value wanted = manifest.to_value();
    read_back([&] { return Manifest::parse(write_toml(wanted), "output"); });
    if (TomlEditor editor(input, "input"); editor.assign(wanted)) {
        read_back([&] { return Manifest::parse(editor.text(), "output"); });
    }
}

void read_card(std::string_view input) {
    render_jinja(input, Value::object({{"a", Strings{"one", "two"}}, {"b", 0}}), "input");
}

Strings manifest_seeds() {
    Strings seeds = files_in("tests/fuzz/seeds", "manifest/*");
    std::ranges::move(files_in("examples", "*/build.toml"), std::back_inserter(seeds));
    return seeds;
}

void read_project(std::string_view input) {
    const Value tables = parse_toml(input, "input");
    ProjectFile::read(&tables, nullptr);
    PackageTable::parse(input, "input");
    const Strings path = {"dependencies", "acme/fused"};
    TomlEditor editor(input, "input");
    editor.set(path, 7);
    require_property(editor.find(path) != nullptr && *editor.find(path) == 7,
                     "an edit takes effect");
    editor.erase(path);
    require_property(editor.find(path) == nullptr, "an entry is erased");
}

void read_url(std::string_view input) {
    const Strings lines = split(input, '\n');
    const auto url = Url::parse(lines.front()).resolve(lines.back());
    require_property(
        !url || read_back([&] { return Url::parse(url->to_string()); }).origin() == url->origin(),
        "a URL reads back with the same origin");
}

void read_spec(std::string_view input) {
    const VersionRange range = Spec::parse(input).versions;
    require_property(read_back([&] { return VersionRange::parse(range.to_string()); }) == range,
                     "a range reads back");
}

void read_variant(std::string_view input) {
    const auto name = VariantName::parse(input);
    if (!name) {
        throw Error(Errc::invalid_input, "no variant's name");
    }
    require_property(VariantName::parse(name->to_string()) == name, "a name reads back");
}

const TargetParser& target_parser() {
    static const Backends backends;
    static const Catalog catalog = Catalog::load();
    static const TargetParser parser(backends, catalog.tags());
    return parser;
}

void read_target(std::string_view input) {
    // An `@` makes the parser open a file.
    if (contains(input, "@")) {
        return;
    }
    for (const Target& target : target_parser().parse(input)) {
        const std::string text = to_json(target.to_json());
        read_back([&] { return target_parser().parse(text); });
    }
}

void read_predicate(std::string_view input) {
    static const Target target = target_parser().parse("amd/mi300x").front();
    const Predicate predicate = Predicate::parse(parse_json(input, "input"));
    const Task task;
    require_property(predicate.evaluate(target, &task).verdict() == predicate.test(target, &task),
                     "both ways of evaluating agree");
    require_property(read_back([&] { return Predicate::parse(predicate.to_json()); }).to_string() ==
                         predicate.to_string(),
                     "a predicate reads back");
}

void read_schema(std::string_view input) {
    const std::string literal = std::string(input) + '\0';
    find_operations({.constants = {literal}});
    normalize_schema(input);
}

const PrivateKey& signing_key() {
    static const PrivateKey key = PrivateKey::generate();
    return key;
}

void read_signature(std::string_view input) {
    static const sigstore::TrustedRoot root =
        sigstore::TrustedRoot::load("tests/fuzz/seeds/sigstore/trusted-root.json");
    const sigstore::Bundle bundle = sigstore::Bundle::parse(input);
    if (bundle.certificate.empty()) {
        sigstore::verify_with_keys(bundle, "artifact", {signing_key().public_key()}, root);
    } else {
        sigstore::verify_keyless(bundle, "artifact", root);
    }
}

Strings signature_seeds() {
    Strings seeds = files_in("tests/fuzz/seeds", "*.sigstore");
    seeds.push_back(sigstore::sign_with_key("artifact", signing_key()));
    return seeds;
}

void read_range(std::string_view input) {
    for (const std::uint64_t size : {0UL, 1000UL, std::numeric_limits<std::uint64_t>::max() / 2}) {
        const registry::Slice slice = registry::read_range(input, size).slice;
        require_property(slice.offset <= size && slice.length <= size - slice.offset,
                         "a range lies within the file");
    }
}

void read_commit(std::string_view input) {
    static const TempDir dir;
    constexpr std::uint64_t max_file_bytes = 1024;
    const std::size_t count =
        registry::read_commit(input, dir.path(), max_file_bytes).operations.size();
    const auto bytewise = read_back([&] {
        registry::CommitReader reader(dir.path(), max_file_bytes);
        for (const char& byte : input) {
            reader.feed({&byte, 1});
        }
        return reader.finish();
    });
    require_property(bytewise.operations.size() == count, "how a body arrives does not matter");
}

constexpr const char* metadata_seed = R"({"name": "gelu", "id": "_gelu_cuda_1", "version": 1,
    "license": "MIT", "python-depends": ["einops"], "backend": {"type": "cuda", "archs": ["9.0a"]},
    "kernel-depends": [{"repo-id": "acme/base", "version": 2}], "build-layout": "zip",
    "digest": {"algorithm": "sha256", "files": {"a.py": "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="}},
    "khub": {"floors": {"glibc": "2.28"}, "requires": {"type": "Kind", "value": "cuda"}}})";

constexpr const char* predicate_seed = R"({"type": "And", "value": [
    {"type": "Not", "value": {"type": "Kind", "value": "cuda"}},
    {"type": "Or", "value": [{"type": "TruePred"}, {"type": "Feature", "value": "avx2"}]},
    {"type": "AMDGPU", "value": {"type": "Processor", "value": "gfx942"}},
    {"type": "Attribute", "value": {"name": "cu_count", "op": ">=", "value": 304}},
    {"type": "AMDGPU", "value": {"type": "PciChipId", "value": 29857}},
    {"type": "Capability", "value": ">=8.0,<10"},
    {"type": "LaunchLimits"}, {"type": "WorkspaceCheck"}]})";

void read_logins(std::string_view input) {
    StoredTokens stored(input);
    if (const auto section = stored.section_with("old")) {
        stored.replace(*section, "expires_at", std::nullopt);
        require_property(StoredTokens(stored.to_text()).section_with("old") == section,
                         "a change keeps the other keys");
    }
}

void read_role_keys(std::string_view input) {
    input.starts_with('<') ? registry::AwsKeys::from_xml(input)
                           : registry::AwsKeys::from_json(input);
}

Strings role_key_seeds() {
    return {R"({"AccessKeyId": "A", "SecretAccessKey": "s", "Token": "t",
                "Expiration": "2030-01-01T00:00:00.5+01:00"})",
            "<AccessKeyId>A</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
            "<SessionToken>t</SessionToken><Expiration>2030-01-01T00:00:00Z</Expiration>"};
}

constexpr const char* commit_seed = R"({"key": "header", "value": {"summary": "Add"}}
{"key": "file", "value": {"content": "eCA9IDE=", "path": "a.py", "encoding": "base64"}}
{"key": "file", "value": {"path": "b.txt", "content": "tab\t\u00e9", "encoding": "utf-8"}}
{"key": "deletedFolder", "value": {"path": "old/"}}
)";

}  // namespace

std::vector<FuzzTarget> text_fuzz_targets() {
    return {
        {"manifest", read_manifest, manifest_seeds, "core/format/manifest*.cpp"},
        {"project", read_project, [] { return files_in("tests/golden", "*/khub.toml"); },
         "core/format/project_file.cpp"},
        {"spec", read_spec,
         [] { return Strings{"acme/gelu@2", "gelu>=2,<4,!=3", "gelu@rev:main", "./build"}; }},
        {"variant", read_variant,
         [] {
             return Strings{"torch213-cxx11-cu130-x86_64-linux", "torch-cuda",
                            "torch-stable-abi210-rocm72-aarch64-linux",
                            "tvm-ffi01-cpu-x86_64-linux",
                            "torch-2.13-cuda-13.0-cpython-3.12-abi3-x86_64-linux"};
         },
         "core/format/variant.cpp"},
        {"metadata", read_document<Metadata>, [] { return Strings{metadata_seed}; },
         "core/format/metadata.cpp"},
        {"license", read_license_expression,
         [] { return Strings{"(MIT OR Apache-2.0) AND GPL-2.0+ WITH Classpath-exception-2.0"}; }},
        {"lock", read_document<Lock>, [] { return files_in("tests/golden", "*/khub.lock"); },
         "core/format/lock_text.cpp"},
        {"kernels-lock", read_document<KernelsLock>,
         [] { return files_in("tests/golden", "*/kernels*.lock"); },
         "core/format/kernels_lock.cpp"},
        {"advisories", read_document<Advisories>,
         [] { return files_in("tests/golden", "*/advisories/*.json"); }, "core/format/release.cpp"},
        {"target", read_target,
         [] {
             return Strings{"nvidia/h100,torch=2.13,cuda=12.8", "cuda,arch=sm_86,machine=aarch64",
                            R"({"kind": "rocm", "mcpu": "gfx942:xnack-", "host": "llvm"})"};
         },
         "plugins/cuda/cuda.cpp"},
        {"predicate", read_predicate, [] { return Strings{predicate_seed}; },
         "core/target/clause.cpp"},
        {"catalog", [](auto input) { Catalog::merge({{"input", parse_json(input, "input")}}); },
         [] { return files_in("core/catalog/presets", "*.json"); }, "core/catalog/*.cpp"},
        {"schema", read_schema,
         [] { return Strings{"ns::f.out(Tensor(a!)[] x, *, int[2]? n=None) -> (Tensor, int)"}; },
         "core/format/schema*.cpp"},
        {"python", [](auto input) { read_public_names(input); },
         [] { return files_in("examples", "*/__init__.py"); }, "core/format/python_source.cpp"},
        {"card", read_card,
         [] {
             return Strings{"{% if a and not b %}{{ a[0] | lower }}{% else %}{# c #}{% endif %}",
                            "{%- for x in a %}{{ x }}{% endfor %}{% raw %}{{{% endraw %}"};
         },
         "core/format/jinja.cpp"},
        {"sigstore", read_signature, signature_seeds, "core/trust/sigstore/*.cpp"},
        {"url", read_url,
         [] {
             return Strings{"https://Hub.test:8443/a/b?c=1\n../d?e#f", "http://[::1]/\n//a.test"};
         }},
        {"logins", read_logins, [] { return Strings{"[ada]\nhf_token = old\nexpires_at = 1\n"}; }},
        {"token-grant",
         [](auto input) { TokenGrant::read({.status = 200, .body = std::string(input)}); },
         [] { return Strings{R"({"access_token": "a", "refresh_token": "r", "expires_in": 9})"}; }},
        {"role-keys", read_role_keys, role_key_seeds, "registry/storage/aws_credentials.cpp"},
        {"range", read_range, [] { return Strings{"bytes=10-99", "bytes=-5", "bytes=7-,9-"}; }},
        {"commit", read_commit, [] { return Strings{commit_seed}; },
         "registry/api/commit_reader.cpp"},
    };
}

}  // namespace khub
