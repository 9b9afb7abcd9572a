add_subdirectory(cli)
if(REPRISE_UI)
  add_subdirectory(desktop)
endif()
