khub_layer(catalog)
