#include "install/trial_import.hpp"

#include "base/process.hpp"

namespace khub {
namespace {

constexpr std::chrono::minutes import_time_limit{10};
constexpr std::string_view outcome_mark = "\n<khub-import>";

/// The current folder is removed from `sys.path`, since the kernel's sources may be there. The
/// outcome is printed, because a kernel may end the process with any status.
constexpr const char* import_script = R"(import sys, traceback
sys.path[:] = filter(None, sys.path)
try:
    __import__(sys.argv[1])
    outcome = ""
except BaseException as error:
    traceback.print_exc()
    outcome = "".join(traceback.format_exception_only(type(error), error))
sys.__stdout__.write(sys.argv[2] + outcome + sys.argv[2])
sys.__stdout__.flush())";

}  // namespace

std::optional<ImportFailure> try_import(const PythonEnvironment& python, const Link& link) {
    const ProcessResult result =
        run_process({.arguments = {python.interpreter(), "-c", import_script, link.module,
                                   std::string(outcome_mark)},
                     .variables = {{"PYTHONIOENCODING", "utf-8:backslashreplace"}},
                     .time_limit = import_time_limit});
    const std::size_t start = result.out.find(outcome_mark);
    const std::size_t end = result.out.rfind(outcome_mark);
    if (start == end) {
        return ImportFailure{fmt::format("Python {} during the import", result.ending()),
                             result.err};
    }
    const std::size_t begin = start + outcome_mark.size();
    const std::string error(trim(std::string_view(result.out).substr(begin, end - begin)));
    if (!error.empty()) {
        return ImportFailure{error, result.err};
    }
    if (!result.succeeded()) {
        return ImportFailure{fmt::format("Python {} after the import", result.ending()),
                             result.err};
    }
    return std::nullopt;
}

}  // namespace khub
