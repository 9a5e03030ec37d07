khub_layer(store)
