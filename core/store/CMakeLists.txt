khub_layer(store)
khub_link_if_portable(khub_store libarchive)
