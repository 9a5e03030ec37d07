khub_layer(source)
# libkhub takes the local group, and must hold no network code.
set_source_files_properties(kept_facts.cpp local_sources.cpp planner.cpp verification.cpp
                            PROPERTIES UNITY_GROUP local)
set_source_files_properties(fetcher.cpp hub_source.cpp large_download.cpp
                            services.cpp unpacker.cpp PROPERTIES UNITY_GROUP remote)
set_target_properties(khub_source PROPERTIES UNITY_BUILD_MODE GROUP)
