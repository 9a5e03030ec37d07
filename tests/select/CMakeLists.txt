# Lets tests/interop/test_same_choice.py put many cases to the resolver in one process.
add_executable(choose_by_name choose_by_name.cpp)
target_link_libraries(choose_by_name PRIVATE khub_select)
set_target_properties(choose_by_name PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
