khub_layer(settings)
