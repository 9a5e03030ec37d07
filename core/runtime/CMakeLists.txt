khub_layer(runtime)
