khub_layer(select)
