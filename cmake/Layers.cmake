# ddpdiag_layer(TARGET ORDER folder... ALLOW regex... FORBID regex...) makes TARGET's build fail when
# a file in the current folder includes what its layer may not use. Linking cannot enforce this:
# system headers are visible to every target.
#
# A quoted include must match one of ALLOW. No include may match one of FORBID. A subfolder may use
# only those before it in ORDER, and the files at the top come last.

if(CMAKE_SCRIPT_MODE_FILE)
  cmake_minimum_required(VERSION 3.22)
  string(REPLACE "|" ";" order "${ORDER}|")
  cmake_path(GET FOLDER FILENAME layer)

  # The place in ORDER of the nearest folder around `path`.
  function(place_of path result)
    set(place -1)
    while(place EQUAL -1)
      cmake_path(GET path PARENT_PATH path)
      list(FIND order "${path}" place)
    endwhile()
    set(${result} ${place} PARENT_SCOPE)
  endfunction()

  file(GLOB_RECURSE files RELATIVE "${FOLDER}" "${FOLDER}/*.h" "${FOLDER}/*.cpp")
  foreach(file IN LISTS files)
    place_of("${file}" own_place)
    file(STRINGS "${FOLDER}/${file}" includes REGEX "^ *# *include")
    foreach(line IN LISTS includes)
      string(REGEX REPLACE "^[^<\"]*[<\"]([^>\"]*).*" "\\1" header "${line}")
      set(place 0)
      if(header MATCHES "^${layer}/(.*)")
        place_of("${CMAKE_MATCH_1}" place)
      endif()
      if(place GREATER own_place OR header MATCHES "^(${FORBID})$"
         OR (line MATCHES "\"" AND NOT header MATCHES "^(${ALLOW})$"))
        message(SEND_ERROR "${layer}/${file} may not include ${header}: see docs/architecture.md")
      endif()
    endforeach()
  endforeach()
  return()
endif()

function(ddpdiag_layer target)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "ORDER;ALLOW;FORBID")
  list(JOIN layer_ORDER "|" order)
  list(JOIN layer_ALLOW "|" allow)
  list(JOIN layer_FORBID "|" forbid)
  add_custom_target(${target}_layer
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}" "-DALLOW=${allow}"
            "-DORDER=${order}" "-DFORBID=${forbid}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    VERBATIM)
  add_dependencies(${target} ${target}_layer)
endfunction()
