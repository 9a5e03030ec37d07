#include "author/build/card.hpp"

#include <algorithm>
#include <array>

#include "format/jinja.hpp"
#include "format/python_source.hpp"

namespace khub {
namespace {

std::string read_module(const fs::path& file) {
    return read_file_if_exists(file, max_python_source_bytes).value_or("");
}

/// The names of `__all__` in the author's order, since a card's example uses the first name.
Strings names_as_listed(const std::string& module) {
    const Strings known = read_public_names(module).names.value_or(Strings{});
    std::set<std::string, std::less<>> unseen(known.begin(), known.end());
    Strings names;
    for (const PythonStatement& statement : split_python_statements(module)) {
        for (const PythonToken& token : statement.tokens) {
            if (statement.tokens[0].is("__all__") && token.kind == PythonToken::Kind::string &&
                unseen.erase(std::string(token.text)) > 0) {
                names.emplace_back(token.text);
            }
        }
    }
    return names;
}

Strings layer_classes(const fs::path& package) {
    const fs::path folder_module = package / "layers/__init__.py";
    const std::string module =
        read_module(is_file(folder_module) ? folder_module : package / "layers.py");
    Strings names;
    for (const PythonStatement& statement : split_python_statements(module)) {
        const char* start = statement.tokens[0].text.data();
        if (statement.tokens.size() > 1 && statement.tokens[0].is("class") &&
            (start == module.data() || start[-1] == '\n')) {  // Not indented.
            names.emplace_back(statement.tokens[1].text);
        }
    }
    return names;
}

}  // namespace

std::string render_card(const std::string& card, std::string_view origin,
                        const KernelSource& source, const RepoId& repo) {
    const Manifest& manifest = source.manifest;
    // BibTeX also has double braces, but never followed by a space or by one of these names.
    const auto mentions = [&](const char* name) { return contains(card, name); };
    if (std::ranges::none_of(std::array{"{%", "{{ ", "{{repo_id", "{{version", "{{license"},
                             mentions)) {
        return card;
    }
    const fs::path package = source.folder / source.python_package();
    Strings functions = names_as_listed(read_module(package / "__init__.py"));
    const bool has_layers = std::erase(functions, "layers") > 0;
    return render_jinja(
        card,
        Value::object({{"repo_id", repo.to_string()},
                       {"version", manifest.major_version()},
                       {"functions", functions},
                       {"layers", has_layers ? layer_classes(package) : Strings{}},
                       {"has_benchmark", is_file(source.folder / "benchmarks/benchmark.py")},
                       {"upstream", manifest.upstream},
                       {"source", manifest.source},
                       {"license", to_lower(manifest.license.value_or(""))}}),
        origin);
}

}  // namespace khub
