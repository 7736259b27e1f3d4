cmake_minimum_required(VERSION 3.26)
project(mcheck LANGUAGES C)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import sysconfig; print(sysconfig.get_config_var('Py_GIL_DISABLED'))"
  OUTPUT_VARIABLE free_threaded OUTPUT_STRIP_TRAILING_WHITESPACE)
if(free_threaded STREQUAL "1")
  message(FATAL_ERROR "mcheck does not support free-threaded builds of Python, such as 3.14t. "
                      "Install it in an environment made with an ordinary CPython, 3.11 or later.")
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.c)
python_add_library(_native MODULE WITH_SOABI USE_SABI 3.11 ${sources})
set_target_properties(_native PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files)
set_target_properties(_native PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${can_inline_across_files})
target_compile_definitions(_native PRIVATE MCHECK_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")
target_compile_options(_native PRIVATE -Wall -Wextra -fno-strict-aliasing)
target_link_libraries(_native PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS _native LIBRARY DESTINATION mcheck)
