# Language level, warnings and the precompiled header that all of khub's C++ shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

# One set of code generation flags for every target, or they could not share a precompiled header.
add_compile_options(-fPIC -fvisibility=hidden -ffunction-sections -fdata-sections
                    -fstack-protector-strong -Wall -Wextra -Wno-missing-field-initializers)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fvisibility-inlines-hidden>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12's optimiser reports these inside std::string and std::optional, wrongly.
    add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
    # From GCC 13 on, this one suspects any function that takes a temporary and returns a reference.
    if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
        add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
    endif()
    # This one takes a source file for a header when several are compiled as one.
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()
if(KHUB_WARNINGS_AS_ERRORS)
    add_compile_options(-Werror)
endif()
if(NOT APPLE)
    add_link_options(-Wl,--as-needed -Wl,--gc-sections -Wl,-z,relro)
endif()

if(KHUB_PORTABLE)
    add_compile_definitions(KHUB_PORTABLE)
    # A program exports nothing, and the plugins and libkhub only what their `exports.map` lists.
    # So a driver or a program that has its own copy of a library never meets ours.
    add_link_options(-static-libstdc++ -static-libgcc)
    # Before glibc 2.34 these are separate libraries. Without libpthread, the C++ runtime silently
    # takes no locks.
    add_compile_options(-pthread)
    set(CMAKE_CXX_STANDARD_LIBRARIES "-ldl -Wl,--no-as-needed -lpthread")
endif()

# Most of a file's compile time goes to templates that its neighbours use too, so several files are
# compiled as one. Names in unnamed namespaces must therefore be unique within a target.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several files as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16 CACHE STRING "How many files are compiled as one")

set(KHUB_PRECOMPILED_HEADERS
    <algorithm> <array> <atomic> <chrono> <condition_variable> <deque> <filesystem> <functional>
    <future> <list> <map> <memory> <mutex> <optional> <set> <span> <string> <thread>
    <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h>)

file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/empty.cpp" CONTENT "")
# GCC 13 and later take a precompiled header only at the level of optimisation that made it.
foreach(target khub_precompiled khub_precompiled_quick)
    add_library(${target} OBJECT "${PROJECT_BINARY_DIR}/empty.cpp")
    target_link_libraries(${target} PRIVATE fmt::fmt)
    target_precompile_headers(${target} PRIVATE ${KHUB_PRECOMPILED_HEADERS})
endforeach()
target_compile_options(khub_precompiled_quick PRIVATE $<$<CONFIG:Release>:-O1>)

# Loading the shared C++ runtime takes as long as the rest of a start, and one that LD_LIBRARY_PATH
# names may be too old. Sanitizers need the shared one.
#
# The portable build has libgcc compiled in too. There an exception that crosses a frame of glibc
# aborts, so none may leave `std::call_once` or a callback that glibc runs.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ KHUB_HAS_STATIC_RUNTIME)
function(khub_carry_runtime target)
    if(KHUB_HAS_STATIC_RUNTIME AND NOT CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize")
        target_link_options(${target} PRIVATE -static-libstdc++)
    endif()
endfunction()

# For a pkg-config module that other builds open with `dlopen`, on first use.
function(khub_link_if_portable target module)
    if(KHUB_PORTABLE)
        pkg_check_modules(KHUB_${module} REQUIRED IMPORTED_TARGET ${module})
        target_link_libraries(${target} PUBLIC PkgConfig::KHUB_${module})
    endif()
endfunction()

# Adds every .cpp file below the current folder to a C++ target.
function(khub_add_sources target)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "*.cpp")
    target_sources(${target} PRIVATE ${sources})
    khub_use_precompiled_header(${target})
endfunction()

function(khub_use_precompiled_header target)
    target_link_libraries(${target} PRIVATE fmt::fmt)
    target_precompile_headers(${target} REUSE_FROM khub_precompiled)
endfunction()

# For a target whose speed nobody waits for. It stays optimised a little, since the linker may keep
# its copy of a template for the whole program.
function(khub_compile_quickly target)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
    target_precompile_headers(${target} REUSE_FROM khub_precompiled_quick)
endfunction()
