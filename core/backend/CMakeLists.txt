khub_layer(backend)
