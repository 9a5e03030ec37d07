find_package(doctest REQUIRED)

if(KHUB_PORTABLE)
    # Tests name their libraries plainly, as if the system had them.
    include_directories(SYSTEM "${khub_tools}/libraries/include")
    link_directories("${khub_tools}/libraries/lib")
endif()

# Test code is not worth optimising, and compiles several times faster without.
add_compile_options(-O0)
# The layers below `trust` leave it to the program to link OpenSSL, which must come after them.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " ${OPENSSL_CRYPTO_LIBRARY}")

add_library(khub_test_main OBJECT main.cpp)
target_link_libraries(khub_test_main PUBLIC doctest::doctest fmt::fmt)

add_library(khub_test_precompiled OBJECT "${PROJECT_BINARY_DIR}/empty.cpp")
target_link_libraries(khub_test_precompiled PRIVATE doctest::doctest fmt::fmt)
target_precompile_headers(khub_test_precompiled PRIVATE ${KHUB_PRECOMPILED_HEADERS}
                          <doctest/doctest.h>)

add_custom_target(unit_tests)

# khub_unit_tests(FOLDER LIBRARY...) defines test_FOLDER from tests/FOLDER/**/*_test.cpp.
function(khub_unit_tests folder)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/${folder}/*_test.cpp")
    if(NOT sources)
        return()
    endif()
    add_executable(test_${folder} ${sources})
    target_link_libraries(test_${folder} PRIVATE khub_test_main ${ARGN} rapidcheck)
    target_include_directories(test_${folder} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
    target_precompile_headers(test_${folder} REUSE_FROM khub_test_precompiled)
    set_target_properties(test_${folder} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
    add_dependencies(unit_tests test_${folder})
    add_test(NAME ${folder} COMMAND test_${folder} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
    set_tests_properties(${folder} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

foreach(layer IN LISTS KHUB_LAYERS)
    khub_unit_tests(${layer} khub_${layer})
endforeach()

# Folders with needs of their own.
file(GLOB lists CONFIGURE_DEPENDS "*/CMakeLists.txt")
foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory("${folder}")
endforeach()
