#include "scan/beside_torch.hpp"

#include <algorithm>

#include "binary/abi_policy.hpp"
#include "check/stack_check.hpp"

namespace khub {
namespace {

void judge_torch_itself(Judgement& judgement, const LibraryExaminer& examiner) {
    Judgement own = examiner.torch_links();
    for (const Target& device : examiner.machine().devices) {
        own.merge(check_torch_code(*examiner.python(), examiner.backend(), device).judgement);
    }
    own.merge(judgement);
    judgement = std::move(own);
}

/// Whether the library uses Torch's C++ classes, whose layout is stable only within a minor
/// version.
bool uses_torchs_cxx(const NativePackage& package, const LibraryFinding& library,
                     const Root& root) {
    if (!library.links_torch() || library.links.verdict() == Verdict::no) {
        return false;
    }
    return std::ranges::any_of(
        ElfFile::open(root.follow(package.folder / library.path)).imports(),
        [](const ElfImport& symbol) { return is_torch_cxx_symbol(symbol.name); });
}

}  // namespace

void judge_beside_torch(Judgement& judgement, const NativePackage& package,
                        const std::vector<LibraryFinding>& libraries,
                        const LibraryExaminer& examiner) {
    const InstalledTorch* torch = examiner.torch();
    if (torch == nullptr) {
        return;
    }
    const auto is_torchs = [&](const LibraryFinding& library) {
        return (package.folder / library.path)
            .native()
            .starts_with((torch->folder / "_C.").native());
    };
    if (package.name == "torch" ||
        (!package.is_lone_library && std::ranges::any_of(libraries, is_torchs))) {
        judge_torch_itself(judgement, examiner);
        return;
    }
    if (std::ranges::none_of(libraries, &LibraryFinding::links_torch)) {
        return;
    }
    const auto put_first = [&](Verdict verdict, const char* topic, std::string text) {
        judgement.reasons.insert(judgement.reasons.begin(), {verdict, topic, std::move(text)});
    };
    const std::string installed = torch->version.to_string();
    const bool is_for_another = package.torch_pin && package.torch_pin != torch->version;
    const std::string built_for =
        fmt::format("built for Torch {}, but the environment has {}",
                    package.torch_pin.value_or(Version()).to_string(), installed);
    const auto lacks_symbol = [](const LibraryFinding& library) {
        return library.links_torch() &&
               std::ranges::any_of(library.links.reasons,
                                   [](const Reason& reason) { return reason.topic == "symbol"; });
    };
    if (examiner.torch_links().verdict() == Verdict::no) {
        put_first(Verdict::no, "framework", "it needs Torch, which does not load");
    } else if (is_for_another && judgement.verdict() == Verdict::no &&
               std::ranges::any_of(libraries, [](const auto& library) {
                   return library.links.verdict() == Verdict::no;
               })) {
        put_first(Verdict::no, "framework-version", built_for);
    } else if (is_for_another && std::ranges::any_of(libraries, [&](const LibraryFinding& library) {
                   return lacks_symbol(library) ||
                          uses_torchs_cxx(package, library, examiner.python()->root());
               })) {
        put_first(Verdict::unproven, "framework-version", built_for + ", whose C++ ABI may differ");
    }
}

}  // namespace khub
