#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/value.hpp"
#include "source/services.hpp"

namespace khub {

struct TestRequest {
    /// A spec or a folder.
    std::string subject = ".";
    int seed = 0;
    /// Applies separately to loading the build and to each operation.
    int timeout_seconds = 300;
    bool no_project_tests = false;
};

struct TestOutcome {
    std::string name;
    /// `passed`, `failed`, `crashed` or `skipped`.
    std::string status;
    std::string detail;

    [[nodiscard]] bool is_fault() const { return status == "failed" || status == "crashed"; }
};

struct TestReport {
    std::string kernel;
    std::string variant;
    /// Sorted by name.
    std::vector<TestOutcome> operations;
    /// The result of the folder's `tests/`, if it has them.
    std::optional<TestOutcome> project_tests;

    [[nodiscard]] Value to_value() const;
};

/// Runs a build's builtins against their references in a child process, then the project's tests.
/// Throws if the build does not load.
TestReport test_kernel(Services& services, const TestRequest& request);

}  // namespace khub
