# ddpdiag_layer(TARGET ALLOW regex... FORBID regex...) makes TARGET's build fail when a file in the
# current folder includes what its layer may not use. Linking cannot enforce this: system headers
# are visible to every target.
#
# A quoted include must match one of ALLOW. No include may match one of FORBID.

if(CMAKE_SCRIPT_MODE_FILE)
  file(GLOB_RECURSE files "${FOLDER}/*.h" "${FOLDER}/*.cpp")
  foreach(file IN LISTS files)
    file(STRINGS "${file}" includes REGEX "^ *# *include")
    foreach(line IN LISTS includes)
      string(REGEX REPLACE "^[^<\"]*[<\"]([^>\"]*).*" "\\1" header "${line}")
      if(header MATCHES "^(${FORBID})$" OR (line MATCHES "\"" AND NOT header MATCHES "^(${ALLOW})$"))
        message(SEND_ERROR "${file} may not include ${header}: see docs/architecture.md")
      endif()
    endforeach()
  endforeach()
  return()
endif()

function(ddpdiag_layer target)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "ALLOW;FORBID")
  list(JOIN layer_ALLOW "|" allow)
  list(JOIN layer_FORBID "|" forbid)
  add_custom_target(${target}_layer
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}" "-DALLOW=${allow}"
            "-DFORBID=${forbid}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    VERBATIM)
  add_dependencies(${target} ${target}_layer)
endfunction()
