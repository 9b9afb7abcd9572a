set(CMAKE_AUTOMOC ON)
set(CMAKE_AUTORCC ON)

add_subdirectory(common)
add_subdirectory(timeline)
add_subdirectory(window)
