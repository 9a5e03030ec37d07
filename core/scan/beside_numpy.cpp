#include "scan/beside_numpy.hpp"

#include <cstring>

namespace khub {
namespace {

/// NumPy's headers put these strings into each library that uses its C API. NumPy 2's headers also
/// add the core module's new name.
bool asks_for_numpy_1(const fs::path& file) {
    // A larger `.rodata` holds a toolkit's data, and searching it would take longer than the scan.
    constexpr std::uint64_t max_constants_bytes = std::uint64_t{32} << 20;
    const ElfFile library = ElfFile::open(file);
    const auto constants = library.find_section(".rodata");
    if (!constants || constants->empty() || constants->size() > max_constants_bytes) {
        return false;
    }
    const auto holds = [bytes = constants->bytes()](std::string_view text) {
        return memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
    };
    return holds("module compiled against ABI version") && holds("numpy.core.") &&
           !holds("numpy._core._multiarray_umath");
}

}  // namespace

Judgement judge_beside_numpy(const NativePackage& package,
                             const std::vector<LibraryFinding>& libraries,
                             const PythonEnvironment& python) {
    Judgement judgement;
    const auto numpy =
        contains(package.requirements, "numpy") ? python.find_distribution("numpy") : std::nullopt;
    if (!numpy || Version::parse_prefix(numpy->version) < Version{2}) {
        return judgement;
    }
    for (const LibraryFinding& library : libraries) {
        try {
            if (library.links.verdict() == Verdict::yes &&
                asks_for_numpy_1(python.root().follow(package.folder / library.path))) {
                judgement.add(Verdict::unproven, "numpy",
                              fmt::format("`{}` is built for NumPy 1, but the environment has {}",
                                          library.path, numpy->version));
                break;
            }
        } catch (const Error& error) {
            // The dynamic loader does not use the section table, so a damaged table does no harm.
            error.rethrow_unless(Errc::invalid_input);
        }
    }
    return judgement;
}

}  // namespace khub
