khub_layer(check)

# `start` runs the other modules in this order, so each may import only the modules before it.
set(tracer start files names environment values modules expressions statements main)
list(TRANSFORM tracer REPLACE ".+" "${PROJECT_SOURCE_DIR}/packaging/python/imports/\\0.py")
khub_embed(khub_check import_tracer_files ${tracer})
