#include "format/manifest_schema.hpp"

#include <algorithm>

namespace khub::manifest_schema {

Keys top_keys() {
    static constexpr Key keys[] = {{"general"},         {"torch"},         {"tvm-ffi", 3},
                                   {"torch-noarch", 4}, {"mlx-noarch", 6}, {"kernel"}};
    return keys;
}

Keys general_keys() {
    static constexpr Key keys[] = {
        {"name"},
        {"version", 3},
        {"edition", 5},
        {"license", 3},
        {"upstream", 3},
        {"source", 4},
        {"backends", 3},
        {"build-layout", 6},
        {"python-depends", 2},
        {"kernel-depends", 5},
        {"hub", 2},
        {"cuda", 3},
        {"neuron", 3},
        {"tpu", 5},
        {"xpu", 3},
        {"universal", 2, 2},
        {"cuda-minver", 2, 2},
        {"cuda-maxver", 2, 2},
    };
    return keys;
}

Keys backend_keys(std::string_view backend) {
    static constexpr Key keys[] = {
        {"python-depends", 3}, {"kernel-depends", 5}, {"minver", 3}, {"maxver", 3}};
    if (backend == "cuda") {
        return keys;
    }
    if (backend == "neuron" || backend == "xpu") {
        return Keys(keys).first(2);
    }
    return Keys(keys).first(backend == "tpu" ? 1 : 0);
}

Keys framework_keys(FrameworkTable::Kind kind) {
    static constexpr Key torch[] = {{"src"},           {"include"},        {"pyext"},
                                    {"minver", 2},     {"maxver", 2},      {"cxx-flags", 4},
                                    {"stable-abi", 4}, {"universal", 1, 1}};
    static constexpr Key tvm_ffi[] = {{"src"}, {"include"}, {"pyext"}, {"cxx-flags", 4}};
    // kernel-builder documents these with hyphens and reads them with underscores.
    static constexpr Key noarch[] = {
        {"pyext"}, {"cuda_capabilities"}, {"rocm_archs"}, {"cuda-capabilities"}, {"rocm-archs"}};
    switch (kind) {
        case FrameworkTable::Kind::torch:
            return torch;
        case FrameworkTable::Kind::tvm_ffi:
            return tvm_ffi;
        case FrameworkTable::Kind::torch_noarch:
            return noarch;
        case FrameworkTable::Kind::mlx_noarch:
            break;
    }
    return Keys(noarch).first(1);
}

const Key* find_key(Keys keys, std::string_view name) {
    const auto found = std::ranges::find(keys, name, &Key::name);
    return found == keys.end() ? nullptr : &*found;
}

Strings backend_names() {
    return {"cann", "cpu", "cuda", "metal", "neuron", "rocm", "tpu", "xpu"};
}

std::span<const KernelSpelling> kernel_spellings() {
    static constexpr KernelSpelling spellings[] = {
        {"cpu", "", "", ""},           {"cuda", "cuda-capabilities", "cuda-flags", "cuda-minver"},
        {"metal", "", "", ""},         {"rocm", "rocm-archs", "hip-flags", ""},
        {"xpu", "", "sycl-flags", ""},
    };
    return spellings;
}

const KernelSpelling* find_kernel_spelling(std::string_view backend) {
    const auto spellings = kernel_spellings();
    const auto found = std::ranges::find(spellings, backend, &KernelSpelling::backend);
    return found == spellings.end() ? nullptr : &*found;
}

std::span<const RustLanguage> rust_languages() {
    static constexpr RustLanguage languages[] = {
        {"rust-cpu", "cpu", ""},
        {"rust-cuda-oxide", "cuda", "cuda-capabilities"},
        {"rust-cutile", "cuda", "tileiras-minver"},
    };
    return languages;
}

Strings known_dependencies() {
    return {"torch",       "torch-stable-abi-shim", "cutlass_2_10", "cutlass_3_5", "cutlass_3_6",
            "cutlass_3_8", "cutlass_3_9",           "cutlass_4_0",  "cutlass_4_4", "cutlass_4_5",
            "sycl_tla",    "cutlass_sycl",          "metal-cpp"};
}

bool is_git_url(std::string_view text) {
    const auto colon = text.find(':');
    if (colon == std::string_view::npos || text.find_first_of(" \t\r\n") != text.npos) {
        return false;
    }
    const auto head = text.substr(0, colon);
    const auto tail = text.substr(colon + 1);
    if (tail.starts_with("//")) {
        const Strings schemes = {"https", "http", "git", "ssh", "git+ssh", "git+https", "git+http"};
        return tail.size() > 2 && contains(schemes, to_lower(head));
    }
    return contains(head, "@") && !tail.empty() && tail.front() != '/';
}

}  // namespace khub::manifest_schema
