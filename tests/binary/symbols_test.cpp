#include <doctest/doctest.h>
#include <fmt/format.h>

#include "binary/abi_policy.hpp"
#include "binary/link_faults.hpp"
#include "binary/native_library.hpp"

namespace khub {
namespace {

constexpr std::string_view new_check_fail =
    "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
constexpr std::string_view old_check_fail = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs";

TEST_CASE("a symbol is demangled, unless it is C or would expand without bound") {
    CHECK(demangle("_ZN2at5emptyEl") == "at::empty(long)");
    CHECK(demangle("i") == "i");
    CHECK(demangle("_Znonsense") == "_Znonsense");
    // Each parameter is a pair of the one before it.
    std::string bomb = "_Z1f1PIiiE";
    for (const char previous : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
        bomb += fmt::format("S_IS{0}_S{0}_E", previous);
    }
    CHECK(demangle(bomb) == bomb);
    CHECK(demangle(bomb.substr(0, 20)) == "f(P<int, int>, P<P<int, int>, P<int, int> >)");
}

TEST_CASE("Torch's C++ symbols are known in every form") {
    for (const std::string_view symbol : {new_check_fail,
                                          {"_ZTVN3c105ErrorE"},
                                          {"_ZNK2at10TensorBase8data_ptrIfEEPT_v"},
                                          {"_ZThn8_N5torch8autograd4NodeD1Ev"},
                                          {"_ZGVZN6caffe28TypeMeta4MakeEvE1x"}}) {
        CHECK_MESSAGE(is_torch_cxx_symbol(symbol), symbol);
    }
    for (const std::string_view symbol : {"_ZN5torch6stable6detail1fEv", "_Z3fooN2at6TensorE",
                                          "_ZN4atom1fEv", "aoti_torch_get_dim", "_ZN", "_ZN9c"}) {
        CHECK_MESSAGE(!is_torch_cxx_symbol(symbol), symbol);
    }
    CHECK(usual_owner(new_check_fail) == "libc10.so");
    CHECK(usual_owner("_ZN3c104cuda20getCurrentCUDAStreamEa") == "libc10_cuda.so");
    CHECK(usual_owner("_ZN2at5emptyEl") == "libtorch_cpu.so");
    CHECK(usual_owner("TVMFFIGetVersion") == "libtvm_ffi.so");
    CHECK(usual_owner("cuInit").empty());
}

TEST_CASE("the C++ ABI is read from the imports") {
    constexpr std::string_view new_string = "_ZNSt7__cxx1112basic_stringIcE9_M_createERmm";
    CHECK(find_cxx11_abi_symbol({new_string, new_check_fail}) == new_check_fail);
    CHECK(find_cxx11_abi_symbol({"malloc", new_string}) == new_string);
    CHECK_FALSE(find_cxx11_abi_symbol({old_check_fail}));
    CHECK(find_cxx98_abi_symbol({.imports = {new_string, old_check_fail}}) == old_check_fail);
    CHECK(find_cxx98_abi_symbol({.imports = {"_ZNSs6appendEPKc"}}) == "_ZNSs6appendEPKc");
    CHECK_FALSE(find_cxx98_abi_symbol({.imports = {"_ZNSs6appendEPKc", new_string}}));
}

TEST_CASE("a stable ABI is broken by what is outside it, or newer than promised") {
    const SymbolNames python{"PyModule_Create2", "PyType_GetName", "_PyObject_GetDictPtr", "puts"};
    const StableAbiBreaks abi3 = check_python_stable_abi(python, {3, 9});
    CHECK(abi3.outside == SymbolNames{"_PyObject_GetDictPtr"});
    CHECK(abi3.too_new == SymbolNames{"PyType_GetName"});
    CHECK(abi3.needs == Version{3, 11});
    CHECK(check_python_stable_abi(python, {3, 11}).too_new.empty());

    const SymbolNames torch{"aoti_torch_get_dim", "aoti_torch_aten_full", new_check_fail};
    const StableAbiBreaks stable = check_torch_stable_abi(torch, {2, 9});
    CHECK(stable.outside == SymbolNames{new_check_fail});
    CHECK(stable.too_new == SymbolNames{"aoti_torch_aten_full"});
    CHECK(check_torch_stable_abi(torch, {2, 10}).too_new.empty());
}

TEST_CASE("operations are tvm-ffi exports and whole literals that are schemas") {
    std::string constants = "\x80\x01";
    for (const char* literal :
         {"gelu(Tensor! out, Tensor x) -> ()", "ns::fwd.out(Tensor(a -> *) q)->(Tensor,int[])",
          "version() -> int?", "fwd.out(Tensor q) -> Tensor", "auto run(int n) -> int",
          "ptr->size() -> int", "f(x) -> y", "aten::add(Tensor a) -> Tensor", "g(int n) ->"}) {
        constants += literal + std::string(1, '\0');
    }
    const NativeLibrary library{.exports = {"__tvm_ffi_add", "__tvm_ffi__metadata_add", "other"},
                                .constants = {constants}};
    CHECK(find_operations(library) ==
          FoundOperations{
              {"add", {}},
              {"fwd.out",
               {"fwd.out(Tensor q) -> Tensor", "fwd.out(Tensor(a -> *) q)->(Tensor,int[])"}},
              {"gelu", {"gelu(Tensor! out, Tensor x) -> ()"}},
              {"version", {"version() -> int?"}}});
}

TEST_CASE("schemas that differ only in spaces and namespace are equal") {
    CHECK(normalize_schema("a::f(Tensor !out,int  n = 1)->()") ==
          normalize_schema("f(Tensor! out, int n=1) -> ()"));
    CHECK(normalize_schema("f(str s=' ') -> ()") != normalize_schema("f(str s='') -> ()"));
    CHECK(normalize_schema("f(int n) -> ()") != normalize_schema("f(intn) -> ()"));
}

}  // namespace
}  // namespace khub
