khub_layer(catalog)
file(GLOB presets CONFIGURE_DEPENDS "presets/*.json")
khub_embed(khub_catalog embedded_presets ${presets})
