# What `cmake --install` puts where, and the two packages. The programs find the engine and the
# resources from their own place, so lib/ and share/ are not configurable.

# reprise_install_binary(<PROGRAMS|FILES> <file> <installed path> <component>)
function(reprise_install_binary kind file path component)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  install(${kind} ${file} DESTINATION ${folder} RENAME ${name} COMPONENT ${component})
  install(CODE "
    set(binary \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${path}\")
    if(CMAKE_INSTALL_DO_STRIP)
      execute_process(COMMAND [[${CMAKE_STRIP}]] \"\${binary}\" COMMAND_ERROR_IS_FATAL ANY)
    endif()" COMPONENT ${component})
endfunction()

# With install(TARGETS), CMake pads the run path in the build folder with empty entries. To the
# loader those mean the current folder, where a downloaded file could pose as a library.
function(reprise_install_target kind target path component)
  # The old kind of run path also holds for the libraries' libraries.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  reprise_install_binary(${kind} $<TARGET_FILE:${target}> ${path} ${component})
  install(CODE "file(RPATH_SET FILE \"\${binary}\" NEW_RPATH [[${own_libraries}]])" COMPONENT ${component})
endfunction()

reprise_install_binary(FILES ${cxx_library} lib/reprise/libstdc++.so.6 cli)
install(FILES copyright.libstdc++ DESTINATION share/doc/reprise COMPONENT cli)

reprise_install_target(PROGRAMS reprise bin/reprise cli)
install(FILES reprise.bash DESTINATION share/bash-completion/completions RENAME reprise COMPONENT cli)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/resources/ DESTINATION share/reprise COMPONENT cli)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/reprise RENAME copyright COMPONENT cli)

if(REPRISE_UI)
  reprise_install_target(PROGRAMS reprise-ui bin/reprise-ui desktop)
  install(FILES reprise.desktop DESTINATION share/applications COMPONENT desktop)
  install(FILES reprise.svg DESTINATION share/icons/hicolor/scalable/apps COMPONENT desktop)
  install(FILES reprise-mime.xml DESTINATION share/mime/packages RENAME reprise.xml COMPONENT desktop)
endif()

if(REPRISE_ENGINE)
  reprise_install_target(FILES reprise_engine lib/libreprise_engine.so cli)
  foreach(layer base trace run profile graph)
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/core/${layer} DESTINATION include/reprise
            COMPONENT development FILES_MATCHING PATTERN "*.h")
  endforeach()
  install(FILES RepriseConfig.cmake ${PROJECT_SOURCE_DIR}/cmake/FindLibTorch.cmake
          DESTINATION lib/cmake/Reprise COMPONENT development)
  install(DIRECTORY example DESTINATION share/doc/reprise COMPONENT development)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME reprise)
set(CPACK_PACKAGE_CONTACT "The Reprise project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "trainer that replays each step as a CUDA graph")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Trains small models and shows their kernels by module. It also opens PyTorch traces.\nTraining needs PyTorch 2.11; `reprise doctor` says how to get it.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# LibTorch and NVIDIA's libraries are the user's own, and no dependency of the package.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${LibTorch_INCLUDE_DIR}/../lib ${CUDAToolkit_LIBRARY_DIR})
if(REPRISE_UI)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS qt6-qpa-plugins)
endif()
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, openssh-client, python3-venv")
include(CPack)
