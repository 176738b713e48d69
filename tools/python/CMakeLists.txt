# The two libraries that the Python package loads, and what a wheel holds besides Python.
if(GT_SANITIZE) # Python cannot load such a library
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gradtwin_bridge MODULE ${sources})
set_target_properties(gradtwin_bridge PROPERTIES C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(gradtwin_bridge PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gradtwin_bridge PRIVATE gt_shared)
target_link_options(gradtwin_bridge PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)

# The commands, without MPI. Those that start ranks are left to the program.
add_library(gradtwin_commands MODULE commands/call.c ${PROJECT_SOURCE_DIR}/exec/launcher.c
                                     ${PROJECT_SOURCE_DIR}/exec/without_mpi/refuse.c)
set_target_properties(gradtwin_commands PROPERTIES C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(gradtwin_commands PRIVATE gt_commands)
target_link_options(gradtwin_commands PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)

if(SKBUILD)
  # Libraries outside the system's folders, such as a cluster's MPI, stay where the build found them.
  set_target_properties(gradtwin gradtwin_bridge gradtwin_commands PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS gradtwin gradtwin_bridge gradtwin_commands DESTINATION gradtwin/native)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/shared/include DESTINATION gradtwin/native)
  if(TARGET gradtwin_cuda)
    install(TARGETS gradtwin_cuda DESTINATION gradtwin/native)
  endif()
endif()
