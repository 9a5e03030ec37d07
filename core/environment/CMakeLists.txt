khub_layer(environment)

set(python "${PROJECT_SOURCE_DIR}/packaging/python")
file(GLOB loader CONFIGURE_DEPENDS "${python}/khub/_loader/*.py")
khub_embed(khub_environment python_loader_files ${loader} "${python}/stubs/alias.py"
           "${python}/stubs/link.py")
khub_embed(khub_environment python_hook_files ${loader} "${python}/khub/_run.py"
           "${python}/stubs/hook.py")
