# Compiler and linker options that every target shares.

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Reprise needs GCC 16, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Name another with CXX, and delete ${PROJECT_BINARY_DIR}.")
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
if(REPRISE_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()

if(REPRISE_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-g;-fsanitize=${REPRISE_SANITIZE}>")
  add_link_options(-fsanitize=${REPRISE_SANITIZE})
endif()

# The system's C++ library may be older than the compiler's, so programs look in lib/reprise first.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
                OUTPUT_VARIABLE cxx_library OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH ${cxx_library} cxx_library)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/reprise)
file(CREATE_LINK ${cxx_library} ${PROJECT_BINARY_DIR}/lib/reprise/libstdc++.so.6 SYMBOLIC)
set(own_libraries "$ORIGIN/../lib/reprise")
list(PREPEND CMAKE_BUILD_RPATH ${own_libraries})

find_program(MOLD mold)
if(MOLD)
  set(CMAKE_LINKER_TYPE MOLD)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # The sloppiness is what ccache needs to cache files that use a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()
