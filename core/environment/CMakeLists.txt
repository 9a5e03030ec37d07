khub_layer(environment)

file(GLOB loader_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/packaging/python/khub/_loader/*.py"
     "${PROJECT_SOURCE_DIR}/packaging/python/stubs/*.py")
khub_embed(khub_environment python_loader_files ${loader_files})
