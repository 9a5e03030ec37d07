khub_layer(source)
# libkhub must contain no network code, so the files that it uses get their own unity group.
set_source_files_properties(kept_facts.cpp local_sources.cpp planner.cpp verification.cpp
                            PROPERTIES UNITY_GROUP local)
set_source_files_properties(fetcher.cpp hub_source.cpp release_reader.cpp large_download.cpp
                            services.cpp unpacker.cpp PROPERTIES UNITY_GROUP remote)
set_target_properties(khub_source PROPERTIES UNITY_BUILD_MODE GROUP)
