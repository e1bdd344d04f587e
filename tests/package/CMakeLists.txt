# A user's project. tests/system/test_packaging.py builds a copy of it outside the checkout.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(DROVER_URL)
  include(FetchContent)
  FetchContent_Declare(drover GIT_REPOSITORY ${DROVER_URL} GIT_TAG main)
  FetchContent_MakeAvailable(drover)
else()
  find_package(drover 0.1 REQUIRED)
endif()

add_executable(squares squares.cpp)
target_link_libraries(squares PRIVATE drover::drover)

if(WITH_MPI)
  add_executable(session session_mpi.cpp)
  target_link_libraries(session PRIVATE drover::drover)
endif()
