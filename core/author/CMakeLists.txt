khub_layer(author)
khub_compile_quickly(khub_author)

file(GLOB build_templates CONFIGURE_DEPENDS build/templates/*.in)
khub_embed(khub_author build_templates ${build_templates})

# `khub new` starts from the examples. The patterns leave out whatever building them leaves behind.
set(patterns *.toml cpu/*.cpp cuda/*.cu tests/*.py *-ext/*.cpp *-ext/*.h *-ext/*/__init__.py)
list(TRANSFORM patterns PREPEND "${PROJECT_SOURCE_DIR}/examples/hello-*/")
file(GLOB example_files CONFIGURE_DEPENDS ${patterns})
khub_embed(khub_author example_files ${example_files})
