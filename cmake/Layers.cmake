# reprise_layer(<name> [OBJECT] SOURCES <file>... [PUBLIC <target>...] [PRIVATE <target>...])
#
# Makes the current folder the library reprise_<name>, whose headers are included as "<name>/x.h".
# Each layer has an include root of its own, so including a layer that is not linked fails to build.
function(reprise_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "OBJECT" "" "SOURCES;PUBLIC;PRIVATE")
  if(layer_OBJECT)
    add_library(reprise_${name} OBJECT ${layer_SOURCES})
  else()
    add_library(reprise_${name} STATIC ${layer_SOURCES})
  endif()
  # What moc writes is compiled apart, so that it is not linted with the rest.
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/reprise_${name}_autogen/mocs_compilation.cpp
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  target_include_directories(reprise_${name} PUBLIC ${root})
  target_link_libraries(reprise_${name} PUBLIC ${layer_PUBLIC} PRIVATE ${layer_PRIVATE})
endfunction()
