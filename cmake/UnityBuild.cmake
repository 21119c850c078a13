# ddpdiag_compile_by_folder(TARGET) compiles the sources of each folder as one translation unit. Most
# of a file's time goes into the same few templates, so this is several times as fast. In return, a
# name must mean one thing within a folder, also in unnamed namespaces.

function(ddpdiag_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${DDPDIAG_UNITY} UNITY_BUILD_MODE GROUP)
  # GCC takes the included sources for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
