khub_layer(project)

set(python "${PROJECT_SOURCE_DIR}/packaging/python")
file(GLOB loader CONFIGURE_DEPENDS "${python}/khub/_loader/*.py")
khub_embed(khub_project python_wheel_files ${loader} "${python}/stubs/wheel.py")
