# The tests. Each has the label of its folder; one that runs on an engine also has `threads`, `ranks` or
# `two-hosts`, and its flavour.

find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
find_program(DROVER_PYTHON python3 HINTS /usr/bin REQUIRED DOC "A Python 3 that has numpy")

set(tests ${PROJECT_SOURCE_DIR}/tests)
set(DROVER_TEST_TIMEOUT 300 CACHE STRING "Seconds after which a test has hung")

add_library(drover_test_deps INTERFACE)
target_include_directories(drover_test_deps INTERFACE ${tests})
target_link_libraries(drover_test_deps INTERFACE drover_internals GTest::gmock GTest::gtest rapidcheck)

add_library(drover_test_main STATIC EXCLUDE_FROM_ALL ${tests}/support/main.cpp)
target_link_libraries(drover_test_main PUBLIC drover_test_deps)

# drover_add_test(NAME LABELS label... [ENV NAME=VALUE...] COMMAND word...). Status 77 means skipped.
function(drover_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LABELS;ENV;COMMAND")
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENV}"
    TIMEOUT ${DROVER_TEST_TIMEOUT} SKIP_RETURN_CODE 77)
endfunction()

function(drover_add_rank_test kind name flavour ranks)
  drover_add_test(${kind}.${name}.${flavour}.n${ranks} LABELS ${kind} ranks ${flavour}
    COMMAND ${drover_${flavour}_launcher} ${drover_${flavour}_launcher_flags} -n ${ranks} ${ARGN})
endfunction()

# Builds tests/KIND/X_test.cpp as X_test (KIND-X_test if that is taken), with the folder's other
# sources as helpers. Sets KIND_names, and KIND_X_command to the program's name and arguments.
function(drover_build_gtests kind)
  file(GLOB sources CONFIGURE_DEPENDS ${tests}/${kind}/*_test.cpp)
  file(GLOB helpers CONFIGURE_DEPENDS ${tests}/${kind}/*.cpp)
  list(FILTER helpers EXCLUDE REGEX "_test\\.cpp$")
  set(link drover_test_main)
  if(helpers)
    add_library(drover_${kind}_helpers STATIC EXCLUDE_FROM_ALL ${helpers})
    target_link_libraries(drover_${kind}_helpers PRIVATE drover_test_deps drover_program_deps)
    list(PREPEND link drover_${kind}_helpers)
  endif()
  set(names "")
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM program)
    string(REGEX REPLACE "_test$" "" name ${program})
    if(TARGET ${program})
      set(program ${kind}-${program})
    endif()
    drover_included_code(code ${source})
    drover_add_program(${program} ${ARGN} SOURCES ${source} LINK ${link} ${code})
    list(APPEND names ${name})
    set(${kind}_${name}_command ${program} PARENT_SCOPE)
  endforeach()
  set(${kind}_names ${names} PARENT_SCOPE)
endfunction()

drover_build_gtests(unit FLAVOURS main)
foreach(name IN LISTS unit_names)
  drover_add_test(unit.${name} LABELS unit COMMAND ${drover_main_bin}/${unit_${name}_command})
endforeach()

drover_build_gtests(farm)
drover_build_gtests(mpi NEEDS_MPI)
foreach(flavour IN LISTS drover_flavours)
  foreach(name IN LISTS farm_names)
    set(command ${drover_${flavour}_bin}/${farm_${name}_command})
    if(flavour MATCHES "^(main|nompi)$")
      drover_add_test(farm.${name}.${flavour}.threads LABELS farm threads ${flavour}
        ENV DROVER_THREADS=3 COMMAND ${command})
    endif()
    if(TARGET drover_mpi_${flavour})
      drover_add_rank_test(farm ${name} ${flavour} 1 ${command})
      drover_add_rank_test(farm ${name} ${flavour} 4 ${command})
      if(flavour STREQUAL "main")
        drover_add_rank_test(farm ${name} ${flavour} 2 ${command})
      endif()
    endif()
  endforeach()
  if(TARGET drover_mpi_${flavour})
    foreach(name IN LISTS mpi_names)
      drover_add_rank_test(mpi ${name} ${flavour} 1 ${drover_${flavour}_bin}/${mpi_${name}_command})
      drover_add_rank_test(mpi ${name} ${flavour} 3 ${drover_${flavour}_bin}/${mpi_${name}_command})
    endforeach()
  endif()
endforeach()

file(GLOB sources CONFIGURE_DEPENDS ${tests}/programs/*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  drover_included_code(code ${source})
  drover_add_program(test-${name} SOURCES ${source} LINK ${code} drover_internals)
endforeach()
