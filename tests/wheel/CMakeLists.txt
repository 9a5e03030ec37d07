# Lets tests/interop/test_packaging.py put many cases to khub's readers in one process.
add_executable(answer_as_packaging answer_as_packaging.cpp)
target_link_libraries(answer_as_packaging PRIVATE khub_wheel)
set_target_properties(answer_as_packaging PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
