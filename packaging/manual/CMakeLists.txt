# The man page and the completions are written by a program that has khub's own commands in it.
add_executable(khub-manual)
khub_add_sources(khub-manual)
target_sources(khub-manual PRIVATE "$<FILTER:$<TARGET_OBJECTS:khub>,EXCLUDE,/main\\.cpp\\.o$>")
target_include_directories(khub-manual PRIVATE "${PROJECT_SOURCE_DIR}/app")
target_link_libraries(khub-manual PRIVATE khub_author)
set_target_properties(khub-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
add_custom_command(TARGET khub-manual POST_BUILD
                   COMMAND khub-manual "${PROJECT_BINARY_DIR}/share" VERBATIM)

install(DIRECTORY "${PROJECT_BINARY_DIR}/share/" DESTINATION share)
