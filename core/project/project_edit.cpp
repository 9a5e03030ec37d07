#include "project/project_edit.hpp"

#include "settings/project_source.hpp"

namespace khub {
namespace {

constexpr std::string_view own_file = "khub.toml";
constexpr std::string_view python_file = "pyproject.toml";

Value copy_of(const Value* value) {
    return value != nullptr ? *value : Value();
}

}  // namespace

Strings ProjectEdit::Place::path_of(const std::string& name) const {
    Strings entry = path;
    entry.push_back(name);
    if (const Value* table = editor->find(path)) {
        for (const Value& member : table->members()) {
            entry.back() = to_lower(member.key()) == to_lower(name) ? member.key() : entry.back();
        }
    }
    return entry;
}

const Value* ProjectEdit::Place::find(const std::string& name) const {
    return editor != nullptr ? editor->find(path_of(name)) : nullptr;
}

ProjectEdit::ProjectEdit(Services& services, fs::path folder)
    : folder_(std::move(folder)), guard_(guard_project(services, folder_)) {
    discard();
}

void ProjectEdit::discard() {
    const auto source = ProjectSource::open(folder_);
    const bool is_in_pyproject = source && source->file.filename() == python_file;
    if (is_in_pyproject || (source && !source->kernels_table.is_null())) {
        pyproject_.emplace(read_file(folder_ / python_file), folder_ / python_file);
    }
    if (!is_in_pyproject) {
        khub_.emplace(source ? read_file(source->file) : "", folder_ / own_file);
    }
    if (!source) {
        const Project implied = Project::open(folder_);
        for (const ProjectDependency& dependency : implied.file().dependencies) {
            set_dependency(dependency);
        }
    }
}

Project ProjectEdit::project() const {
    return Project(ProjectSource{
        folder_, folder_ / (khub_ ? own_file : python_file),
        khub_ ? khub_->document() : copy_of(pyproject_->find({"tool", "khub"})),
        pyproject_ ? copy_of(pyproject_->find({"tool", "kernels", "dependencies"})) : Value()});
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
    const bool has_only_theirs = pyproject_ && pyproject_->find(theirs.path) != nullptr &&
                                 own.editor->find(own.path) == nullptr;
    if (old == nullptr && value.is_integer() && (is_theirs || has_only_theirs)) {
        theirs.editor->set(theirs.path_of(name), value);
        return;
    }
    if (old != nullptr && old->is_object() && !value.is_object()) {
        value = Value::object({{"version", value}});
    }
    own.editor->set(own.path_of(name), value);
    // The other table must not contradict it, and can say nothing but a major.
    if (const auto version = dependency.versions.exact(); is_theirs && version) {
        theirs.editor->set(theirs.path_of(name), *version);
    } else if (is_theirs) {
        theirs.editor->erase(theirs.path_of(name));
    }
}

void ProjectEdit::erase_dependency(const std::string& name) {
    for (const Place& place : {own_table("dependencies"), kernels_table()}) {
        if (place.editor != nullptr) {
            place.editor->erase(place.path_of(name));
        }
    }
}

void ProjectEdit::set_target(const std::string& name, const Value& spec) {
    const Place place = own_table("targets");
    place.editor->set(place.path_of(name), spec);
}

void ProjectEdit::erase_target(const std::string& name) {
    const Place place = own_table("targets");
    place.editor->erase(place.path_of(name));
}

void ProjectEdit::save(const Lock& lock) const {
    FileTexts texts;
    for (const auto& [name, editor] : {std::pair(own_file, &khub_), {python_file, &pyproject_}}) {
        if (*editor && read_file_if_exists(folder_ / name) != (*editor)->text()) {
            texts.emplace_back(folder_ / name, (*editor)->text());
        }
    }
    save_lock(project(), lock, std::move(texts));
}

}  // namespace khub
