#include "environment/link_record.hpp"

#include <algorithm>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"
#include "environment/import_path.hpp"
#include "environment/site_package.hpp"
#include "format/fields.hpp"
#include "format/variant.hpp"

namespace khub {
namespace {

Value text_of(const std::optional<Version>& version) {
    return version ? Value(version->to_string()) : Value();
}

bool is_for_torch(const VariantName& variant) {
    return variant.framework == Framework::torch ||
           variant.framework == Framework::torch_stable_abi;
}

/// The installed framework's version, and the rule by which the loader checks whether a version
/// installed later still fits.
Value describe_installed_framework(const PythonEnvironment& environment, const LinkedBuild& build) {
    const InstalledFramework* framework = framework_of(environment, build);
    if (framework == nullptr) {
        return {};
    }
    const bool is_torch = is_for_torch(*VariantName::parse(build.variant));
    Value installed =
        Value::object({{"version", framework->full_version},
                       {"backend", is_torch ? Value(environment.torch()->backend) : Value()},
                       {"toolkit", is_torch ? text_of(environment.torch()->toolkit) : Value()}});
    return describe_framework_need(build.variant).set("installed", std::move(installed));
}

Value write_build(const PythonEnvironment* environment, const LinkedBuild& build, Value copy) {
    if (!is_utf8(build.folder.native())) {
        throw Error(Errc::invalid_input,
                    fmt::format("the path `{}` is not UTF-8", build.folder.string()))
            .with_hint("choose another cache with `--cache`");
    }
    Value depends = Value::array();
    for (const auto& dependency : build.depends) {
        depends.push_back(
            Value::object({{"as", dependency.asked_as}, {"folder", dependency.folder.string()}}));
    }
    const auto variant = VariantName::parse(build.variant);
    Value framework = environment ? describe_installed_framework(*environment, build) : Value();
    return Value::object({{"repo", build.repo.to_string()},
                          {"python_name", python_name(build.repo.name())},
                          {"version", build.version},
                          {"revision", build.revision},
                          {"commit", build.commit},
                          {"variant", build.variant},
                          {"backend", variant ? variant->backend : ""},
                          {"folder", build.folder.string()},
                          {"copy", std::move(copy)},
                          {"preload", build.preload},
                          {"depends", std::move(depends)},
                          {"framework", std::move(framework)}});
}

LinkedBuild read_build(const Value& entry) {
    LinkedBuild build;
    build.repo = RepoId::parse(entry.at("repo").as_string());
    if (const Value* version = entry.find("version")) {
        build.version = read_major(*version);
    }
    build.revision = entry.at("revision").as_string();
    build.commit = entry.at("commit").as_string();
    build.variant = entry.at("variant").as_string();
    build.folder = entry.at("folder").as_string();
    build.preload = entry.strings_or_empty("preload");
    for (const Value& dependency : entry.items_or_empty("depends")) {
        build.depends.push_back(
            {dependency.at("as").as_string(), dependency.at("folder").as_string()});
    }
    return build;
}

Strings repair_command(const Link& link) {
    Strings command = {"khub"};
    const auto project =
        std::ranges::find_if(link.owners, [](auto& owner) { return owner != plain_install; });
    if (project != link.owners.end()) {
        command.insert(command.end(), {"sync", "-C", *project});
    } else if (!link.install_arguments.empty()) {
        command.emplace_back("install");
        command.insert(command.end(), link.install_arguments.begin(), link.install_arguments.end());
    } else {
        Requirement wanted{link.build.repo, {}, std::nullopt};
        if (link.build.version) {
            wanted.versions = VersionRange::exactly(*link.build.version);
        } else if (!link.build.revision.empty()) {
            wanted.revision = link.build.revision;
        }
        command.insert(command.end(), {"install", wanted.to_string()});
    }
    if (link.mode == LinkMode::copy) {
        command.insert(command.end(), {"--link-mode", "copy"});
    }
    return command;
}

constexpr std::size_t max_module_bytes = 200;

/// The same CRC-32 as zlib's. This layer does not depend on zlib.
std::uint32_t crc32_of(std::string_view text) {
    constexpr std::uint32_t polynomial = 0xedb88320;
    std::uint32_t crc = ~0U;
    for (const char letter : text) {
        crc ^= static_cast<unsigned char>(letter);
        for (int bit = 0; bit < 8; ++bit) {
            crc = (crc >> 1) ^ ((crc & 1) != 0 ? polynomial : 0);
        }
    }
    return ~crc;
}

constexpr std::string_view file_scheme = "file://";

/// JSON cannot hold a path that is not UTF-8, so such a path is written as a `file://` URL.
Strings encode_owners(Strings owners) {
    for (std::string& owner : owners) {
        owner = is_utf8(owner) ? owner : std::string(file_scheme) + percent_encode(owner, "/");
    }
    return owners;
}

Strings decode_owners(Strings owners) {
    for (std::string& owner : owners) {
        if (owner.starts_with(file_scheme)) {
            owner = percent_decode(owner.substr(file_scheme.size())).value_or(owner);
        }
    }
    return owners;
}

void write_owners(Value& record, const Link& link) {
    record.set("owners", encode_owners(link.owners))
        .set("owner_marks", encode_owners(link.owner_marks))
        .set("repair", repair_command(link))
        .set("alias", link.alias)
        .set("alias_owners", encode_owners(link.alias_owners));
}

/// A missing stamps file is not an error: it only causes the link to be checked again.
Stamps read_stamps(const Value& record, const fs::path& file) {
    return {read_file_if_exists(file).value_or(""),
            record.optional_string("stamps_checksum").value_or(""), file};
}

Link read_fields(const Value& record) {
    Link link;
    for (const Value& entry : record.at("builds").items()) {
        link.dependencies.push_back(read_build(entry));
        if (const auto copy = entry.optional_string("copy")) {
            require_safe_relative_path(*copy, link_record_file);
            link.copies.push_back(*copy);
        }
    }
    if (link.dependencies.empty()) {
        throw record.error("a link has at least one build");
    }
    link.build = link.dependencies.front();
    link.dependencies.erase(link.dependencies.begin());
    link.mode = parse_link_mode(record.at("mode").as_string());
    link.judgement = read_reasons(record.items_or_empty("reasons"));
    link.direct = record.at("direct").as_bool();
    link.owners = decode_owners(record.strings_or_empty("owners"));
    link.owner_marks = decode_owners(record.strings_or_empty("owner_marks"));
    link.names = record.strings_or_empty("names");
    link.install_arguments = record.strings_or_empty("install_arguments");
    link.fingerprint = record.at("fingerprint").as_string();
    if (const Value* details = record.find("details")) {
        link.details = *details;
    }
    link.loader = record.at("loader").as_string();
    link.alias = record.optional_string("alias").value_or("");
    link.alias_owners = decode_owners(record.strings_or_empty("alias_owners"));
    return link;
}

}  // namespace

std::vector<const LinkedBuild*> builds_of(const Link& link) {
    std::vector<const LinkedBuild*> builds = {&link.build};
    for (const LinkedBuild& dependency : link.dependencies) {
        // A dependency cycle can lead back to the link's own build, which is already listed.
        if (dependency.folder != link.build.folder) {
            builds.push_back(&dependency);
        }
    }
    return builds;
}

fs::path copy_folder(const Link& link, std::size_t index) {
    if (index < link.copies.size()) {
        return link.copies[index];
    }
    // Each build gets its own folder, so that an upgrade never changes a running program's files.
    const LinkedBuild& build = *builds_of(link)[index];
    require_safe_relative_path(build.variant, build.repo.to_string());
    return fs::path("builds") / quick_hash_hex(build.folder.native()) / build.variant;
}

const InstalledFramework* framework_of(const PythonEnvironment& environment,
                                       const LinkedBuild& build) {
    const auto variant = VariantName::parse(build.variant);
    if (variant && is_for_torch(*variant) && environment.torch()) {
        return &*environment.torch();
    }
    if (variant && variant->framework == Framework::tvm_ffi && environment.tvm_ffi()) {
        return &*environment.tvm_ffi();
    }
    return nullptr;
}

std::string loaded_name(const LinkedBuild& build, const fs::path& files) {
    Metadata metadata;
    try {
        if (const auto text = read_file_if_exists(files / metadata_file, max_metadata_bytes)) {
            metadata = Metadata::parse(*text, metadata_file);
        }
    } catch (const Error& error) {
        // Malformed metadata is reported when the kernel is imported.
        error.rethrow_unless(Errc::invalid_input);
        return {};
    }
    const std::string own = python_name(build.repo.name());
    const std::string name =
        metadata.id.value_or(fmt::format("_{}_{:08x}", own, crc32_of(build.folder.native())));
    const bool is_own = name.starts_with("_" + own + "_") ||
                        name.starts_with("_" + python_name(metadata.name.value_or(own)) + "_");
    return is_own && name.size() <= max_module_bytes && is_linkable_name(name.substr(1)) ? name
                                                                                         : "";
}

Value describe_framework_need(std::string_view variant) {
    const auto name = VariantName::parse(variant);
    if (!name || (!is_for_torch(*name) && name->framework != Framework::tvm_ffi)) {
        return {};
    }
    const char* rule = name->framework == Framework::torch_stable_abi ? "at-least" : "same";
    return Value::object({{"package", is_for_torch(*name) ? "torch" : "tvm_ffi"},
                          {"rule", name->framework_version ? rule : "any"},
                          {"version", text_of(name->framework_version)},
                          {"backend", name->backend},
                          {"toolkit", text_of(name->toolkit)},
                          {"cxx11_abi", name->cxx11_abi},
                          {"installed", nullptr}});
}

Value describe_for_loader(const PythonEnvironment* environment, const Link& link) {
    Value builds = Value::array();
    for (const LinkedBuild* build : builds_of(link)) {
        const std::size_t index = builds.items().size();
        Value copy = link.mode == LinkMode::copy ? copy_folder(link, index).string() : Value();
        builds.push_back(write_build(environment, *build, std::move(copy)));
    }
    return Value::object({{"format", link_format},
                          {"builds", std::move(builds)},
                          {"direct", link.direct},
                          {"names", link.names},
                          {"repair", repair_command(link)}});
}

Value write_link_record(const PythonEnvironment& environment, const Link& link) {
    Value record = describe_for_loader(&environment, link);
    record.set("mode", to_string(link.mode))
        .set("verdict", to_string(link.judgement.verdict()))
        .set("reasons", write_reasons(link.judgement))
        .set("install_arguments", link.install_arguments)
        .set("fingerprint", link.fingerprint)
        .set("stamps_checksum", link.stamps.checksum())
        .set("details", link.details)
        .set("loader", link.loader);
    write_owners(record, link);
    return record;
}

std::string link_record_text(Value record) {
    const std::string checksum = quick_hash_hex(to_json(record.set("checksum", "")) + "\n");
    return to_json(record.set("checksum", checksum)) + "\n";
}

void update_link_owners(const Link& link) {
    const fs::path file = link.location / link_record_file;
    Value record = parse_json(read_file(file), file.string());
    write_owners(record, link);
    replace_file(file, link.record_is_sound ? link_record_text(record) : to_json(record) + "\n");
}

std::optional<Link> read_link_record(const fs::path& location) {
    const fs::path file = location / link_record_file;
    const auto text = is_file(file) ? read_file_if_exists(file) : std::nullopt;
    if (!text) {
        return std::nullopt;
    }
    std::int64_t format = 0;
    try {
        const Value record = parse_json(*text, file.string());
        format = record.at("format").as_integer();
        if (format <= link_format) {
            Link link = read_fields(record);
            link.module = location.filename();
            link.location = location;
            const std::string checksum = record.optional_string("checksum").value_or("");
            link.record_is_sound =
                checksum.empty() ? link.loader != loader_identity()
                                 : quick_hash_hex(replace_all(*text, checksum, "")) == checksum;
            link.stamps = read_stamps(record, location / link_stamps_file);
            return link;
        }
    } catch (const Error&) {
        return std::nullopt;
    }
    throw newer_format_error(Errc::invalid_input, file.string(), format, link_format)
        .with_hint("upgrade khub, or remove the link with `pip uninstall`");
}

bool is_also_called(const Link& link, std::string_view name) {
    return std::ranges::any_of(
        link.names, [&](const std::string& own) { return to_lower(own) == to_lower(name); });
}

std::optional<Link> link_answering(const PythonEnvironment& python, const RepoId& repo) {
    if (auto link = find_link(python, repo)) {
        return link;
    }
    for (const Link& link : list_links(python)) {
        if (is_also_called(link, repo.to_string())) {
            return link;
        }
    }
    return std::nullopt;
}

std::optional<Link> link_named(const PythonEnvironment& python, const std::string& name,
                               const RepoId& repo) {
    const auto link = link_answering(python, repo);
    return link || contains(name, "/") ? link : read_link(python, python_name(name));
}

fs::path folder_of(const Link& link) {
    return link.mode == LinkMode::copy ? link.location / copy_folder(link, 0) : link.build.folder;
}

bool is_same_build(const LinkedBuild& left, const LinkedBuild& right) {
    return left.repo == right.repo && left.commit == right.commit && left.variant == right.variant;
}

bool satisfies(const LinkedBuild& build, const Requirement& requirement) {
    if (requirement.revision) {
        return *requirement.revision == build.revision || *requirement.revision == build.commit;
    }
    return build.version ? requirement.versions.allows(*build.version)
                         : requirement.versions.is_any();
}

}  // namespace khub
