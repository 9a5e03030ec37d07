khub_layer(resolve)
