#include "store/receipt.hpp"

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "format/fields.hpp"
#include "store/layout.hpp"

namespace khub {
namespace {

/// Formats a file as one line, `SHA256 GIT_ID lfs|git SIZE TIME PATH`. Even a run with nothing to
/// install reads thousands of these, and parsing a JSON object for each would dominate its time.
std::string file_line(const RepoFile& file, const StoredFile& stored) {
    return join({stored.sha256, file.git_id, file.lfs_sha256 ? "lfs" : "git",
                 std::to_string(file.size), std::to_string(stored.stamp.modified_ns), file.path},
                " ");
}

void read_file_line(const Value& line, Receipt& receipt) {
    std::string_view rest = line.as_string();
    const auto word = [&rest] {
        const std::string_view next = rest.substr(0, rest.find(' '));
        rest.remove_prefix(std::min(rest.size(), next.size() + 1));
        return next;
    };
    const std::string sha256(word());
    const std::string git_id(word());
    const std::string_view storage = word();
    const auto size = parse_integer(word());
    const auto time = parse_integer(word());
    if (!is_hex(sha256, 64) || !is_git_id(git_id) || (storage != "lfs" && storage != "git") ||
        !size || *size < 0 || !time || !is_safe_relative_path(rest)) {
        throw line.error("a file's entry is malformed");
    }
    const auto bytes = static_cast<std::uint64_t>(*size);
    receipt.build.files.push_back({std::string(rest), bytes, git_id,
                                   storage == "lfs" ? std::optional(sha256) : std::nullopt});
    receipt.stored.push_back({sha256, {bytes, *time}});
}

Value write_needs(const BuildNeeds& needs) {
    Value kernels = Value::array();
    for (const Requirement& dependency : needs.kernel_depends) {
        kernels.push_back(write_kernel_dependency(dependency));
    }
    Value table = Value::object({{"archs", needs.archs},
                                 {"requires", needs.predicate},
                                 {"floors", write_floors(needs.floors)},
                                 {"python-depends", needs.python_depends},
                                 {"kernel-depends", kernels}});
    if (!needs.without_machine_code.empty()) {
        table.set("without-machine-code", needs.without_machine_code);
    }
    return table;
}

BuildNeeds read_needs(const Value& table) {
    BuildNeeds needs;
    if (const Value* archs = table.find("archs")) {
        needs.archs = archs->as_strings();
    }
    if (const Value* predicate = table.find("requires")) {
        needs.predicate = *predicate;
    }
    needs.without_machine_code = table.strings_or_empty("without-machine-code");
    needs.floors = floors_in(table);
    needs.python_depends = table.strings_or_empty("python-depends");
    for (const Value& dependency : table.items_or_empty("kernel-depends")) {
        needs.kernel_depends.push_back(read_kernel_dependency(dependency));
    }
    return needs;
}

}  // namespace

Receipt Receipt::parse(std::string_view text, std::string_view origin) {
    const Value record = parse_json(text, origin);
    require_known_format(record, receipt_format, origin);

    Receipt receipt;
    receipt.repo = RepoId::parse(record.at("kernel").as_string());
    if (const Value* version = record.find("version")) {
        receipt.version = read_major(*version);
    }
    receipt.revision = record.at("revision").as_string();
    receipt.commit = record.at("commit").as_string();
    receipt.hub = record.at("hub").as_string();
    Build& build = receipt.build;
    build.variant = record.at("variant").as_string();
    build.needs = read_needs(record.at("needs"));
    build.files_hash = record.at("files-hash").as_string();
    build.metadata_sha256 = record.at("metadata-sha256").as_string();
    build.signer = record.at("signer").as_string();
    for (const Value& line : record.at("files").items()) {
        read_file_line(line, receipt);
        build.size += build.files.back().size;
    }
    record_name(receipt.key());
    return receipt;
}

std::string Receipt::to_text() const {
    Value files = Value::array();
    for (std::size_t index = 0; index < build.files.size(); ++index) {
        files.push_back(file_line(build.files[index], stored.at(index)));
    }
    Value record = Value::object({{"format", receipt_format},
                                  {"kernel", repo.to_string()},
                                  {"version", version},
                                  {"revision", revision},
                                  {"commit", commit},
                                  {"hub", hub},
                                  {"variant", build.variant},
                                  {"needs", write_needs(build.needs)},
                                  {"files-hash", build.files_hash},
                                  {"metadata-sha256", build.metadata_sha256},
                                  {"signer", build.signer}});
    return to_pretty_json(record.set("files", std::move(files))) + "\n";
}

}  // namespace khub
