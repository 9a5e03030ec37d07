#include "check/build_code.hpp"

#include <algorithm>

#include "binary/native_library.hpp"
#include "format/metadata.hpp"
#include "format/python_source.hpp"

namespace khub {
namespace {

/// The oldest builds keep these two files one folder down.
bool is_entry_file(const std::string& path) {
    const fs::path name = fs::path(path).filename();
    return (name == "__init__.py" || name == "_ops.py") &&
           std::count(path.begin(), path.end(), '/') <= 1;
}

std::string read_source(const fs::path& path) {
    return std::string(MappedFile(path).bytes().substr(0, max_python_source_bytes));
}

/// A string counts by the stem of the file that it would name.
std::string word_of(const PythonToken& token) {
    return token.kind == PythonToken::Kind::string ? library_stem(token.text)
                                                   : std::string(token.text);
}

/// A string names a library with its extension; a word, as a module in a relative import.
bool could_load(const std::vector<PythonToken>& tokens, std::size_t index) {
    if (tokens[index].kind == PythonToken::Kind::string) {
        return has_library_name(tokens[index].text);
    }
    return index >= 2 && tokens[0].is("from") && tokens[1].is(".") &&
           (index == 2 || (tokens[2].is("import") && !tokens[index - 1].is("as")));
}

}  // namespace

BuildCode::BuildCode(fs::path folder) : folder_(std::move(folder)) {
    for (const std::string& path : list_files(folder_)) {
        if (has_library_name(path)) {
            libraries_.push_back(path);
        } else if (path.ends_with(".py")) {
            python_files_.push_back(path);
        }
    }
    if (libraries_.empty()) {
        return;
    }
    if (const auto text = read_file_if_exists(folder_ / metadata_file, max_metadata_bytes)) {
        id_ = Metadata::parse(*text, metadata_file).id.value_or("");
    }
    const bool has_top_package = contains(python_files_, "__init__.py");
    for (const std::string& path : python_files_) {
        if (is_entry_file(path) && !(has_top_package && contains(path, "/"))) {
            read_entry(path);
        }
    }
}

void BuildCode::read_entry(const std::string& path) {
    const std::string source = read_source(folder_ / path);
    for (const auto& [nested, tokens] : split_python_statements(source)) {
        const bool is_import = tokens[0].is("import");
        // A lone string documents something.
        for (std::size_t index = 0; tokens.size() > 1 && index < tokens.size(); ++index) {
            const bool names_package = (index == 1 && (is_import || tokens[0].is("from"))) ||
                                       (index > 1 && is_import && tokens[index - 1].is(","));
            if (names_package && tokens[index].kind == PythonToken::Kind::word) {
                imports_.emplace(tokens[index].text);
            }
            if (tokens[index].kind == PythonToken::Kind::string) {
                named_files_.insert(fs::path(tokens[index].text).filename());
            }
            if (nested) {
                nested_entry_words_.insert(word_of(tokens[index]));
            } else if (could_load(tokens, index)) {
                entry_words_.insert(word_of(tokens[index]));
            }
        }
    }
}

bool BuildCode::has_build_id(const std::string& library) const {
    return !id_.empty() && library_stem(library) == id_;
}

bool BuildCode::always_names(const std::string& library) const {
    return entry_words_.contains(library_stem(library));
}

bool BuildCode::names_conditionally(const std::string& library) const {
    return !always_names(library) && nested_entry_words_.contains(library_stem(library));
}

bool BuildCode::names_file(const std::string& library) const {
    return named_files_.contains(fs::path(library).filename().native());
}

bool BuildCode::names(const std::string& library) {
    return has_word(library_stem(library));
}

bool BuildCode::has_word(std::string_view word) {
    if (!all_words_) {
        all_words_.emplace();
        for (const std::string& path : python_files_) {
            const std::string source = read_source(folder_ / path);
            for (const PythonStatement& statement : split_python_statements(source)) {
                for (const PythonToken& token : statement.tokens) {
                    all_words_->insert(word_of(token));
                }
            }
        }
    }
    return all_words_->contains(word);
}

}  // namespace khub
