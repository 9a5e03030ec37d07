#include "check/build_code.hpp"

#include <algorithm>
#include <set>

#include "base/encoding.hpp"
#include "binary/native_library.hpp"
#include "environment/package_folder.hpp"
#include "environment/python_environment.hpp"
#include "format/metadata.hpp"

namespace khub {
namespace {

constexpr std::size_t max_import_faults_named = 8;

/// Looks where the loader in packaging/python/khub/_loader/builds.py does.
std::optional<TraceRequest::Root> find_package(const fs::path& folder, const Strings& files,
                                               const Metadata& metadata, const Strings& names) {
    const std::string id = metadata.id.value_or("");
    const std::string module = id.empty() || contains(id, ".") ? "_kernel" : id;
    if (metadata.zipped) {
        const fs::path archive = folder / (id + ".zip");
        return contains(files, id + ".zip")
                   ? std::optional(
                         TraceRequest::Root{module, archive / "__init__.py", {folder, archive}})
                   : std::nullopt;
    }
    const auto below = find_package_folder(files, names);
    if (!below) {
        return std::nullopt;
    }
    const fs::path package = below->empty() ? folder : folder / *below;
    return TraceRequest::Root{module, package / "__init__.py", {package}};
}

/// The site folders plus the link folder. The link folder will be on the path when the build is
/// imported, but is not there yet if this is the environment's first link.
std::vector<fs::path> path_with_links(const PythonEnvironment& python) {
    std::vector<fs::path> path = python.site_folders();
    if (std::ranges::find(path, python.link_folder()) == path.end()) {
        path.push_back(python.link_folder());
    }
    return path;
}

/// Returns the topic, and the rest of a sentence that starts with the file's name.
std::pair<std::string_view, std::string> describe_fault(const ImportFault& fault,
                                                        const std::string& python) {
    const auto& [kind, subject, detail, file, line, is_certain] = fault;
    const std::string own = subject.empty() ? "the build" : fmt::format("`.{}`", subject);
    const std::string top = subject.substr(0, subject.find('.'));
    if (kind == "package") {
        return {"package", fmt::format("imports `{}`, which is not installed; add the package "
                                       "that provides it",
                                       subject)};
    }
    if (kind == "module" || kind == "name") {
        const std::string wanted = kind == "name" ? fmt::format("`{}` from `{}`", detail, subject)
                                                  : fmt::format("`{}`", subject);
        return {"package", is_certain ? fmt::format("imports {}, which {} lacks", wanted, python)
                                      : fmt::format("imports {}, which the installed `{}` lacks; "
                                                    "install a version that has it",
                                                    wanted, top)};
    }
    if (kind == "syntax") {
        return {"syntax", fmt::format("is not valid syntax for {}: {}", python, detail)};
    }
    if (kind == "raise") {
        return {"raise", fmt::format("raises {} with {}{}", subject, python,
                                     detail.empty() ? "" : ": " + detail)};
    }
    if (kind == "attribute") {
        return {"package", fmt::format("uses `{}.{}`, which {} lacks", subject, detail, python)};
    }
    if (kind == "unread") {
        return {"import-check", fmt::format("was not checked: {}", detail)};
    }
    const std::map<std::string_view, std::string> texts{
        {"own-module", fmt::format("imports {}, which the build lacks", own)},
        {"own-name", fmt::format("imports `{}`, which {} lacks", detail, own)},
        {"cycle", fmt::format("imports `{}` in a circle, before {} has defined it", detail, own)},
        {"library", fmt::format("loads `{}`, which the build lacks", subject)},
        {"other-python", fmt::format("imports a module, but `{}` is not for {}", subject, python)},
        {"self", fmt::format("imports `{}` by the kernel's own name, under which a kernel is not "
                             "loaded; its author must make the import relative",
                             subject)},
        {"beyond", fmt::format("imports `{}`, which lies outside the build", subject)},
        {"archive", "is missing, or its zip file is damaged"},
        {"pointer", std::string(lfs_pointer_fault)}};
    return {"import", texts.at(kind)};
}

}  // namespace

BuildCode::BuildCode(const fs::path& folder, const std::string& name)
    : folder_(fs::canonical(folder)) {
    const Strings files = list_files(folder_);
    std::ranges::copy_if(files, std::back_inserter(libraries_), has_library_name);
    const auto text = read_file_if_exists(folder_ / metadata_file, max_metadata_bytes);
    const Metadata metadata = text ? Metadata::parse(*text, metadata_file) : Metadata();
    id_ = metadata.id.value_or("");
    std::string code = metadata.id.value_or(name);
    for (const auto& [path, hash] : metadata.digest.value_or(Digest()).files) {
        code += path + hash;
    }
    identity_ = quick_hash_hex(code);
    link_names_ = {python_name(name), python_name(metadata.name.value_or(name))};
    root_ = find_package(folder_, files, metadata, link_names_);
}

void BuildCode::run_trace(const fs::path& interpreter, TraceRequest request,
                          ImportTracer* started) {
    if (root_) {
        request.roots = {*root_};
        request.link_names = link_names_;
        request.check_syntax = true;
        request.follow_later = true;
        trace_ =
            started != nullptr ? started->trace(request) : ImportTracer(interpreter).trace(request);
    }
}

void BuildCode::trace_in(const PythonEnvironment& python, Strings provided, ImportTracer* started) {
    run_trace(python.base_interpreter(),
              {.site_folders = path_with_links(python), .provided = std::move(provided)}, started);
}

void BuildCode::trace_with(const fs::path& interpreter) {
    run_trace(interpreter, {});
}

std::optional<Reach> BuildCode::reach_of(const std::string& library) const {
    if (const auto load = trace_.loads.find(folder_ / library); load != trace_.loads.end()) {
        return load->second;
    }
    const auto named = trace_.named_libraries.find(fs::path(library).filename());
    return named != trace_.named_libraries.end() ? std::optional(named->second) : std::nullopt;
}

bool BuildCode::is_imported(const std::string& library) const {
    return reach_of(library) == Reach::always || (!id_.empty() && library_stem(library) == id_);
}

Judgement BuildCode::judge_import(const std::string& python) const {
    Judgement judgement;
    if (!root_) {
        judgement.add(Verdict::no, "import", "it has no `__init__.py`, so Python cannot import it");
    }
    if (!trace_.failure.empty()) {
        judgement.add(Verdict::unproven, "import-check",
                      "its Python code was not checked: " + trace_.failure);
    }
    std::vector<ImportFault> faults = trace_.faults;
    std::ranges::stable_partition(faults, &ImportFault::is_certain);
    std::set<std::string> named;
    for (const ImportFault& fault : faults) {
        const auto [topic, text] = describe_fault(fault, python);
        // Many files may import the same missing module, so report only the first of them.
        if (named.insert(text).second && named.size() <= max_import_faults_named) {
            judgement.add(
                fault.is_certain ? Verdict::no : Verdict::unproven, std::string(topic),
                replace_all(fmt::format("`{}{}` {}", fault.file.native(),
                                        fault.line > 0 ? fmt::format(":{}", fault.line) : "", text),
                            (folder_ / "").native(), ""));
        }
    }
    if (named.size() > max_import_faults_named) {
        judgement.add(Verdict::unproven, "import",
                      "and " + count_of(named.size() - max_import_faults_named, "more import"));
    }
    return judgement;
}

}  // namespace khub
