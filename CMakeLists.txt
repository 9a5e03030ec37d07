cmake_minimum_required(VERSION 3.25)
project(khub VERSION 0.1.0 DESCRIPTION "A package manager for prebuilt GPU and CPU kernels"
        LANGUAGES C CXX)

option(KHUB_BUILD_TESTS "Build the unit tests" OFF)
option(KHUB_PORTABLE "Compile all libraries but glibc in; `./dev package` provides them" OFF)
option(KHUB_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

if(KHUB_PORTABLE)
    # core/base/fmt_functions.cpp compiles all that the pinned version needs.
    add_library(fmt::fmt INTERFACE IMPORTED)
    target_include_directories(fmt::fmt INTERFACE "${KHUB_PORTABLE_TOOLS}/headers/include")
else()
    find_package(fmt 9 REQUIRED)
endif()
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(KHUB_ZSTD REQUIRED IMPORTED_TARGET libzstd)

include(cmake/compiler.cmake)
include(cmake/embed.cmake)
include(cmake/layers.cmake)

# The build tree has the shape of an installation, so plugins are found the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(KHUB_PLUGIN_DIR "${PROJECT_BINARY_DIR}/lib/khub")

# What users run: the executables and the plugins, without the tests.
add_custom_target(programs)

foreach(layer IN LISTS KHUB_LAYERS)
    add_subdirectory(core/${layer})
endforeach()
foreach(part plugins registry app packaging)
    add_subdirectory(${part})
    khub_depend_on_folder(programs ${part})
endforeach()

if(KHUB_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
