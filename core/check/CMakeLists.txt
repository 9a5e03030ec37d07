khub_layer(check)

# Each may import only those before it.
set(tracer files names environment values modules expressions statements main)
list(TRANSFORM tracer REPLACE ".+" "${PROJECT_SOURCE_DIR}/packaging/python/imports/\\0.py")
khub_embed(khub_check import_tracer_files ${tracer})
