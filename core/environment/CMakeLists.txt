khub_layer(environment)
