add_executable(bench_signature signature.cpp)
target_link_libraries(bench_signature PRIVATE khub_trust)
set_target_properties(bench_signature PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
