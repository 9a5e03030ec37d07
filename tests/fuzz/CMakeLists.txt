option(KHUB_FUZZ "Link the fuzz targets with libFuzzer" OFF)

add_library(khub_fuzz_targets STATIC fuzz_target.cpp text_targets.cpp binary_targets.cpp
            scan_targets.cpp transfer_targets.cpp wheel_targets.cpp)
target_link_libraries(khub_fuzz_targets PUBLIC khub_device_code khub_registry khub_wheel fmt::fmt)

khub_unit_tests(fuzz khub_fuzz_targets)
add_dependencies(test_fuzz plugins)

# Compiled in every build, so that it is linted and cannot fall behind.
add_library(khub_fuzz_entry OBJECT entry.cpp)
target_link_libraries(khub_fuzz_entry PUBLIC khub_fuzz_targets)

if(KHUB_FUZZ)
    add_executable(khub-fuzz)
    target_link_libraries(khub-fuzz PRIVATE khub_fuzz_entry)
    target_link_options(khub-fuzz PRIVATE -fsanitize=fuzzer)
    add_dependencies(khub-fuzz plugins)
    # clang leaves the sanitizers' runtime to the program that loads a plugin.
    foreach(plugin cpu cuda metal neuron rocm xpu)
        target_link_options(khub-backend-${plugin} PRIVATE "LINKER:-z,undefs")
    endforeach()
endif()
