#include "project/project_edit.hpp"

#include <fmt/format.h>

namespace khub {
namespace {

constexpr std::string_view own_file = "khub.toml";
constexpr std::string_view python_file = "pyproject.toml";

Value copy_of(const Value* value) {
    return value != nullptr ? *value : Value();
}

}  // namespace

void ProjectEdit::Document::set(const Strings& path, const Value& value) {
    editor.set(path, value);
    changes.emplace_back(path, value);
}

Strings ProjectEdit::Place::path_of(const std::string& name) const {
    Strings entry = path;
    entry.push_back(name);
    if (const Value* table = document->editor.find(path)) {
        for (const Value& member : table->members()) {
            entry.back() = to_lower(member.key()) == to_lower(name) ? member.key() : entry.back();
        }
    }
    return entry;
}

const Value* ProjectEdit::Place::find(const std::string& name) const {
    return exists() ? document->editor.find(path_of(name)) : nullptr;
}

bool ProjectEdit::Place::exists() const {
    return document != nullptr && document->editor.find(path) != nullptr;
}

void ProjectEdit::Place::set(const std::string& name, const Value& value) const {
    if (document != nullptr) {
        document->set(path_of(name), value);
    }
}

ProjectEdit::ProjectEdit(Services& services, fs::path folder)
    : folder_(std::move(folder)),
      guard_(guard_project(services, folder_)),
      source_(ProjectSource::open(folder_)) {
    discard();
}

void ProjectEdit::require_same_project() const {
    if (const auto now = ProjectSource::open(folder_); now != source_) {
        const bool is_theirs = now && source_ && now->kernels_table != source_->kernels_table;
        const fs::path file = is_theirs ? folder_ / python_file : (now ? now : source_)->file;
        throw Error(
            Errc::failure,
            fmt::format("`{}` was changed while khub ran, so khub saved nothing", file.string()))
            .with_hint("run the command again");
    }
}

void ProjectEdit::discard() {
    const bool is_in_pyproject = source_ && source_->file.filename() == python_file;
    if (is_in_pyproject || (source_ && !source_->kernels_table.is_null())) {
        pyproject_.emplace(read_file(folder_ / python_file), folder_ / python_file);
    }
    if (!is_in_pyproject) {
        khub_.emplace(source_ ? read_file(source_->file) : "", folder_ / own_file);
    }
    require_same_project();
    if (!source_) {
        const Project implied = Project::open(folder_);
        for (const ProjectDependency& dependency : implied.file().dependencies) {
            set_dependency(dependency);
        }
    }
}

Project ProjectEdit::project() const {
    return Project(ProjectSource{
        folder_, folder_ / (khub_ ? own_file : python_file),
        khub_ ? khub_->editor.document() : copy_of(pyproject_->editor.find({"tool", "khub"})),
        pyproject_ ? copy_of(pyproject_->editor.find({"tool", "kernels", "dependencies"}))
                   : Value()});
}

ProjectEdit::Place ProjectEdit::own_table(const std::string& name) {
    return khub_ ? Place{&*khub_, {name}} : Place{&*pyproject_, {"tool", "khub", name}};
}

ProjectEdit::Place ProjectEdit::kernels_table() {
    return {pyproject_ ? &*pyproject_ : nullptr, {"tool", "kernels", "dependencies"}};
}

void ProjectEdit::set_dependency(const ProjectDependency& dependency) {
    const std::string& name = dependency.name;
    const Place own = own_table("dependencies");
    const Place theirs = kernels_table();
    Value value = write_dependency(dependency);
    const Value* old = own.find(name);
    const bool is_theirs = theirs.find(name) != nullptr;
    const bool has_only_theirs = theirs.exists() && !own.exists();
    if (old == nullptr && value.is_integer() && (is_theirs || has_only_theirs)) {
        theirs.set(name, value);
        return;
    }
    if (old != nullptr && old->is_object() && !value.is_object()) {
        value = Value::object({{"version", value}});
    }
    own.set(name, value);
    // The other table must not contradict it, and can say nothing but a major.
    if (const auto version = dependency.versions.exact(); is_theirs && version) {
        theirs.set(name, *version);
    } else if (is_theirs) {
        theirs.set(name, nullptr);
    }
}

void ProjectEdit::erase_dependency(const std::string& name) {
    own_table("dependencies").set(name, nullptr);
    kernels_table().set(name, nullptr);
}

void ProjectEdit::set_target(const std::string& name, const Value& spec) {
    own_table("targets").set(name, spec);
}

void ProjectEdit::erase_target(const std::string& name) {
    own_table("targets").set(name, nullptr);
}

void ProjectEdit::save(const Lock& lock) const {
    FileTexts texts;
    for (const auto& [name, document] : {std::pair(own_file, &khub_), {python_file, &pyproject_}}) {
        if (!*document) {
            continue;
        }
        const auto text = read_file_if_exists(folder_ / name);
        TomlEditor editor(text.value_or(""), folder_ / name);
        for (const auto& [path, value] : (*document)->changes) {
            editor.set(path, value);
        }
        if (text != editor.text()) {
            texts.emplace_back(folder_ / name, editor.text());
        }
    }
    require_same_project();
    save_lock(project(), lock, std::move(texts));
}

}  // namespace khub
