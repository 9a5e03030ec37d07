# It sees only what a user sees. tests/e2e/test_libkhub.py runs it, beside the kernels that it needs.
add_executable(libkhub_user user.cpp)
target_link_libraries(libkhub_user PRIVATE khub_test_main libkhub Threads::Threads)
set_target_properties(libkhub_user PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
add_dependencies(libkhub_user plugins)
