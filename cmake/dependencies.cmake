# Each library is the target drover_dep_NAME: the system's copy, or else a pinned release. A fetched
# library is used as headers only, so an installed drover needs nothing of it but cereal's headers.

include(FetchContent)
find_package(Threads REQUIRED)

function(drover_fetch name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "GIT;TAG;INCLUDE" "DEFINE")
  message(STATUS "drover: ${name} is not installed; fetching ${arg_TAG}")
  # Naming a folder that does not exist keeps the library's own build out of ours.
  FetchContent_Declare(drover_${name} GIT_REPOSITORY ${arg_GIT} GIT_TAG ${arg_TAG} GIT_SHALLOW ON
    GIT_SUBMODULES "" SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(drover_${name})
  string(TOLOWER ${name} lower)
  set(headers ${drover_${lower}_SOURCE_DIR}/${arg_INCLUDE})
  target_include_directories(drover_dep_${name} SYSTEM INTERFACE ${headers})
  target_compile_definitions(drover_dep_${name} INTERFACE ${arg_DEFINE})
  set_target_properties(drover_dep_${name} PROPERTIES DROVER_FETCHED ${headers})
endfunction()

# drover_dependency(PACKAGE VERSION TARGET GIT url TAG tag INCLUDE folder [DEFINE macro...])
macro(drover_dependency package version target)
  add_library(drover_dep_${package} INTERFACE)
  if(NOT TARGET ${target})
    find_package(${package} ${version} CONFIG QUIET)
  endif()
  if(TARGET ${target})
    target_link_libraries(drover_dep_${package} INTERFACE ${target})
  else()
    drover_fetch(${package} ${ARGN})
  endif()
endmacro()

drover_dependency(cereal 1.3.1 cereal::cereal
  GIT https://github.com/USCiLab/cereal.git TAG v1.3.2 INCLUDE include)
drover_dependency(fmt 9 fmt::fmt
  GIT https://github.com/fmtlib/fmt.git TAG 9.1.0 INCLUDE include DEFINE FMT_HEADER_ONLY=1)
drover_dependency(tomlplusplus 3.3 tomlplusplus::tomlplusplus
  GIT https://github.com/marzer/tomlplusplus.git TAG v3.3.0 INCLUDE include)
drover_dependency(nlohmann_json 3.10 nlohmann_json::nlohmann_json
  GIT https://github.com/nlohmann/json.git TAG v3.11.2 INCLUDE single_include)

# Distributions ship xxHash without a CMake package.
add_library(drover_dep_xxhash INTERFACE)
find_path(DROVER_XXHASH_INCLUDE_DIR xxhash.h)
find_library(DROVER_XXHASH_LIBRARY xxhash)
if(DROVER_XXHASH_INCLUDE_DIR AND DROVER_XXHASH_LIBRARY)
  target_include_directories(drover_dep_xxhash SYSTEM INTERFACE ${DROVER_XXHASH_INCLUDE_DIR})
  target_link_libraries(drover_dep_xxhash INTERFACE ${DROVER_XXHASH_LIBRARY})
else()
  drover_fetch(xxhash GIT https://github.com/Cyan4973/xxHash.git TAG v0.8.2 INCLUDE . DEFINE XXH_INLINE_ALL=)
endif()

add_library(drover_private_deps INTERFACE)
target_link_libraries(drover_private_deps INTERFACE
  drover_dep_fmt drover_dep_xxhash drover_dep_tomlplusplus drover_dep_nlohmann_json)
