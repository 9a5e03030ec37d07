khub_layer(binary)
khub_embed(khub_binary stable_abi_files python_stable_abi.txt torch_stable_abi.txt
           new_libstdcxx_symbols.txt)
