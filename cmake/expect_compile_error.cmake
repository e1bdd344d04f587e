# cmake -DCOMPILE=words -DSOURCE=file -P expect_compile_error.cmake
# Passes if the file's first error line holds the text of its comment `// expect: TEXT`.

file(READ ${SOURCE} code)
if(NOT code MATCHES "// expect: ([^\n]+)")
  message(FATAL_ERROR "${SOURCE} has no comment `// expect: TEXT`.")
endif()
set(expected "${CMAKE_MATCH_1}")

set(ENV{LC_ALL} C)
execute_process(COMMAND ${COMPILE} -fsyntax-only ${SOURCE} RESULT_VARIABLE status ERROR_VARIABLE output)
if(status EQUAL 0)
  message(FATAL_ERROR "${SOURCE} compiles, but must fail with: ${expected}")
endif()
string(REGEX MATCH "error: [^\n]*" first "${output}")
string(FIND "${first}" "${expected}" at)
if(at EQUAL -1)
  message(NOTICE "${output}")
  message(FATAL_ERROR "The first error of ${SOURCE} does not say: ${expected}")
endif()
