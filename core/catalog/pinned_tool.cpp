#include "catalog/pinned_tool.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "catalog/catalog_file.hpp"

namespace khub {
namespace {

constexpr std::size_t max_toolkits_of_a_framework = 16;

std::string read_hex_digits(const Value& value, std::size_t count) {
    const std::string& text = value.as_string();
    if (text.size() != count || text.find_first_not_of("0123456789abcdef") != std::string::npos) {
        throw value.error(fmt::format("`{}` must be {} lower-case hex digits", value.key(), count));
    }
    return text;
}

/// The file's name needs at least three parts between hyphens, because it is later split to make a
/// package requirement.
PinnedFile read_pinned_file(const Value& entry, const Strings& extensions) {
    entry.refuse_unknown_keys({"file", "size", "sha256"});
    const std::string name = checked_name(entry.at("file").as_string(), "_-.+", "a file", entry);
    if (std::ranges::count(name, '-') < 2 ||
        std::ranges::none_of(extensions, [&](const auto& each) { return name.ends_with(each); })) {
        throw entry.error(fmt::format("`{}` is not the name of a `{}` file", name, extensions[0]));
    }
    return {name, entry.at("size").as_size(), read_hex_digits(entry.at("sha256"), 64)};
}

PinnedCommit read_pinned_commit(const Value& entry) {
    entry.refuse_unknown_keys({"url", "commit"});
    const std::string& url = entry.at("url").as_string();
    // For some other kinds of URL, such as `ext::`, git would run a program.
    if (!url.starts_with("https://") && !url.starts_with("http://") &&
        !url.starts_with("file://")) {
        throw entry.error("`url` must start with `https://`, `http://` or `file://`");
    }
    return {url, read_hex_digits(entry.at("commit"), 40)};
}

void read_origin(const Value& entry, PinnedTool& tool) {
    for (const Value& file : entry.items_or_empty("conda")) {
        tool.conda.push_back(read_pinned_file(file, {".conda", ".tar.bz2"}));
    }
    if (const Value* wheel = entry.find("wheel")) {
        tool.wheel = read_pinned_file(*wheel, {".whl"});
    }
    if (const Value* git = entry.find("git")) {
        tool.git = read_pinned_commit(*git);
    }
    if ((tool.conda.empty() ? 0 : 1) + (tool.wheel ? 1 : 0) + (tool.git ? 1 : 0) != 1) {
        throw entry.error(fmt::format("`{}` needs one of `conda`, `wheel` and `git`", tool.name));
    }
}

Value pinned_file_json(const PinnedFile& file) {
    return Value::object({{"file", file.name}, {"size", file.size}, {"sha256", file.sha256}});
}

}  // namespace

PinnedTool read_pinned_tool(const Value& entry) {
    entry.refuse_unknown_keys({"tool", "version", "machine", "current", "toolkits", "newest_gcc",
                               "symbols", "version_header", "conda", "wheel", "git", "root", "keep",
                               "stand_ins"});
    require_at_most(max_catalog_list, entry, {"symbols", "conda", "keep", "stand_ins"});
    require_at_most(max_toolkits_of_a_framework, entry, {"toolkits"});
    PinnedTool tool{.name = checked_name(entry.key(), "_-.", "a toolchain's name", entry),
                    .tool = checked_name(entry.at("tool").as_string(), "_-", "a tool", entry),
                    .version = parse_at(entry.at("version"), Version::parse),
                    .current = entry.optional_bool("current").value_or(true),
                    .symbols = entry.strings_or_empty("symbols"),
                    .version_header = entry.optional_string("version_header").value_or(""),
                    .root = entry.optional_string("root").value_or(""),
                    .keep = entry.strings_or_empty("keep"),
                    .stand_ins = entry.strings_or_empty("stand_ins")};
    if (const auto machine = entry.optional_string("machine")) {
        tool.machine = checked_name(*machine, "_", "a machine", entry);
    }
    if (const Value* newest = entry.find("newest_gcc")) {
        tool.newest_gcc = parse_at(*newest, Version::parse);
    }
    for (const Value& backend : entry.members_or_empty("toolkits")) {
        require_at_most(max_toolkits_of_a_framework, entry.at("toolkits"), {backend.key()});
        for (const Value& version : backend.items()) {
            tool.toolkits[backend.key()].push_back(parse_at(version, Version::parse));
        }
    }
    Strings paths = tool.stand_ins;
    for (const std::string& path : {tool.root, tool.version_header}) {
        if (!path.empty()) {
            paths.push_back(path);
        }
    }
    for (const std::string& path : paths) {
        if (!is_safe_relative_path(path)) {
            throw entry.error(fmt::format("`{}` is not a plain relative path", path));
        }
    }
    read_origin(entry, tool);
    return tool;
}

Value entry_json(const PinnedTool& tool) {
    Value entry = Value::object({{"tool", tool.tool}, {"version", tool.version.to_string()}});
    const auto set_if = [&entry](bool is_set, std::string_view key, Value value) {
        if (is_set) {
            entry.set(key, std::move(value));
        }
    };
    Value toolkits = Value::object();
    for (const auto& [backend, versions] : tool.toolkits) {
        Strings texts;
        for (const Version& version : versions) {
            texts.push_back(version.to_string());
        }
        toolkits.set(backend, texts);
    }
    Value conda = Value::array();
    for (const PinnedFile& file : tool.conda) {
        conda.push_back(pinned_file_json(file));
    }
    set_if(!tool.machine.empty(), "machine", tool.machine);
    set_if(!tool.current, "current", false);
    set_if(!tool.toolkits.empty(), "toolkits", toolkits);
    set_if(tool.newest_gcc.has_value(), "newest_gcc",
           tool.newest_gcc.value_or(Version()).to_string());
    set_if(!tool.symbols.empty(), "symbols", tool.symbols);
    set_if(!tool.version_header.empty(), "version_header", tool.version_header);
    set_if(!tool.root.empty(), "root", tool.root);
    set_if(!tool.keep.empty(), "keep", tool.keep);
    set_if(!tool.stand_ins.empty(), "stand_ins", tool.stand_ins);
    set_if(!tool.conda.empty(), "conda", conda);
    if (tool.wheel) {
        entry.set("wheel", pinned_file_json(*tool.wheel));
    }
    if (tool.git) {
        entry.set("git", Value::object({{"url", tool.git->url}, {"commit", tool.git->commit}}));
    }
    return entry;
}

std::string digest_of_files(const PinnedTool& tool) {
    Strings hashes = {tool.wheel ? tool.wheel->sha256 : "", tool.git ? tool.git->commit : ""};
    for (const PinnedFile& file : tool.conda) {
        hashes.push_back(file.sha256);
    }
    return sha256_hex(to_json(Value::array({hashes, tool.root, tool.keep, tool.stand_ins})));
}

}  // namespace khub
