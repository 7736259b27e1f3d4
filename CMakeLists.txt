cmake_minimum_required(VERSION 3.26)
project(mcheck LANGUAGES C)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.c)
python_add_library(_native MODULE WITH_SOABI USE_SABI 3.11 ${sources})
set_target_properties(_native PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_compile_definitions(_native PRIVATE MCHECK_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")
target_compile_options(_native PRIVATE -Wall -Wextra -fno-strict-aliasing)
target_link_libraries(_native PRIVATE Threads::Threads)
install(TARGETS _native LIBRARY DESTINATION mcheck)
