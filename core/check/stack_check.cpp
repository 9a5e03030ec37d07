#include "check/stack_check.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "backend/backend.hpp"
#include "base/process.hpp"
#include "check/memo.hpp"
#include "environment/python_environment.hpp"
#include "format/variant.hpp"

namespace khub {
namespace {

/// The set of archs that most of a library's source files were compiled for. A few files have extra
/// archs, for features of particular GPUs.
const Value& commonest_part(const Value& inspection) {
    const std::vector<Value>& parts = inspection.items_or_empty("parts");
    const auto found = std::ranges::max_element(
        parts, {}, [](const Value& part) { return part.optional_integer("count").value_or(1); });
    return found == parts.end() ? inspection : *found;
}

constexpr std::string_view torch_code_memo_kind = "torch-code-v1";

/// The commonest part of Torch's device library, or an empty object if that cannot be read.
///
/// Finding it reads pages from all over a file of hundreds of megabytes, so it is remembered. The
/// memo goes by inode, because uv hard-links one Torch into many environments.
Value torch_code_in(const fs::path& library, const Backend& backend) {
    struct stat status{};
    const auto stamp = stamp_of(library, true);
    if (!stamp || ::stat(library.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
        return Value::object();
    }
    const std::string key =
        fmt::format("{} {} {} {} {} {}", khub_version(), status.st_dev, status.st_ino, stamp->size,
                    stamp->modified_ns, backend.path().native());
    StampChecker checker;
    if (auto memo = recall_memo(torch_code_memo_kind, key, checker)) {
        return std::move(memo->content);
    }
    try {
        const Value inspection =
            backend.inspect(Value::object({{"file", library.native()}})).value_or(Value::object());
        const Value& code = commonest_part(inspection);
        remember_memo(torch_code_memo_kind, key, {code, Stamps::of({backend.path()})});
        return code;
    } catch (const Error& error) {
        error.rethrow_unless(Errc::invalid_input);
        return Value::object();
    }
}

/// Triton uses `CC`, `gcc` or `clang`, but does not look for `cc`.
bool has_triton_compiler() {
    const auto named = get_variable("CC");
    return named ? !named->empty() && find_program(*named)
                 : find_program("gcc") || find_program("clang");
}

/// One of the assemblers that come with Triton, and the variable that replaces it.
struct Assembler {
    const char* name;
    const char* variable;
};

constexpr Assembler usual_ptxas{"ptxas", "TRITON_PTXAS_PATH"};
constexpr Assembler blackwell_ptxas{"ptxas-blackwell", "TRITON_PTXAS_BLACKWELL_PATH"};

void check_ptxas(StackCheck& check, const PythonEnvironment& python, const fs::path& tools,
                 const std::string& arch) {
    constexpr std::int64_t first_blackwell = 100;
    check.consulted.push_back(tools / blackwell_ptxas.name);
    const bool takes_second =
        parse_integer(arch.substr(3)) >= first_blackwell && is_file(tools / blackwell_ptxas.name);
    const auto [name, variable] = takes_second ? blackwell_ptxas : usual_ptxas;
    const auto chosen = get_nonempty_variable(variable);
    // conda's Triton has no ptxas of its own, and uses the CUDA toolkit's.
    for (const fs::path& tool : {chosen ? find_program(*chosen).value_or(*chosen) : tools / name,
                                 tools / name, python.base_prefix() / "bin" / name}) {
        check.consulted.push_back(tool);
        if (!is_file(tool)) {
            continue;
        }
        // ptxas contains the names of the archs that it supports. A wrapper script contains none,
        // and is not judged.
        const MappedFile file(tool);
        const auto holds = [bytes = file.bytes()](std::string_view text) {
            return !bytes.empty() &&
                   memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
        };
        if (!holds(arch) && holds("sm_")) {
            check.judgement.add(
                Verdict::unproven, "triton",
                fmt::format("Triton compiles its kernels with `{}`, which does not know {}; "
                            "upgrade Triton, or name a newer ptxas in {}",
                            tool.native(), arch, variable));
        }
        return;
    }
    check.judgement.add(
        Verdict::unproven, "triton",
        fmt::format("Triton lacks its `{}`; reinstall Triton, or name a ptxas in {}",
                    (tools / name).native(), variable));
}

}  // namespace

StackCheck check_torch_code(const PythonEnvironment& python, const Backend& backend,
                            const Target& device) {
    const auto& torch = python.torch();
    const auto name = backend.description().optional_string("torch_library");
    const auto arch = device.string("arch");
    if (!torch || torch->backend != backend.name() || !name || !arch) {
        return {};
    }
    const fs::path library = python.root().follow(torch->folder / "lib" / *name);
    StackCheck check{.consulted = {library}};
    const Value code = torch_code_in(library, backend);
    const Strings archs = code.strings_or_empty("archs");
    if (archs.empty()) {
        return check;
    }
    // The plugin judges only builds, so describe Torch as a build with the same toolkit and archs.
    const VariantName twin{.framework_version = torch->version,
                           .backend = backend.name(),
                           .toolkit = torch->toolkit,
                           .machine = device.host().string("machine").value_or("x86_64"),
                           .os = "linux"};
    const Fit fit =
        backend.judge(twin.to_string(),
                      {.archs = archs,
                       .floors = floors_in(code),
                       .without_machine_code = code.strings_or_empty("without_machine_code")},
                      device);
    for (const Reason& reason : fit.judgement.reasons) {
        if (reason.verdict != Verdict::no) {
            continue;
        }
        check.judgement.add(
            Verdict::no, "torch",
            reason.topic == "arch"
                ? fmt::format("Torch {} has no code for {}, only for {}; install a build of Torch "
                              "that has",
                              torch->full_version, *arch, join(archs, ", "))
                : fmt::format("Torch {} does not run: {}", torch->full_version, reason.text));
    }
    return check;
}

StackCheck check_triton(const PythonEnvironment& python, const Target& device) {
    const auto triton = python.find_module("triton");
    if (!triton) {
        return {.consulted = {python.install_folder() / "triton"}};
    }
    const fs::path header = python.include_folder() / "Python.h";
    StackCheck check{.consulted = {header, *triton / "__init__.py"}};
    if (!has_triton_compiler()) {
        check.judgement.add(Verdict::unproven, "triton",
                            "Triton compiles C at the first launch, and finds no C compiler; "
                            "install gcc or clang, or name one in CC");
    }
    if (!is_file(header)) {
        check.judgement.add(Verdict::unproven, "triton",
                            fmt::format("Triton compiles C at the first launch, and `{}` is "
                                        "missing; install Python's headers (python3-dev)",
                                        header.native()));
    }
    const std::string arch = device.string("arch").value_or("");
    if (const fs::path nvidia = *triton / "backends/nvidia";
        arch.starts_with("sm_") && is_folder(nvidia)) {
        check_ptxas(check, python, nvidia / "bin", arch);
    }
    return check;
}

std::string triton_settings() {
    return fmt::format("{}\n{}\n{}", has_triton_compiler(),
                       get_variable(usual_ptxas.variable).value_or(""),
                       get_variable(blackwell_ptxas.variable).value_or(""));
}

}  // namespace khub
