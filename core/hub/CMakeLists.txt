khub_layer(hub)
