# What is installed, and the Debian package. The tool finds the shim in ../lib/ddpdiag from itself.
if(DDPDIAG_SANITIZE)
  return()
endif()

# A wheel's data folder is the prefix that pip installs to, so no Python stands before the program.
if(SKBUILD)
  set(prefix "${SKBUILD_DATA_DIR}/")
endif()

# Libraries from outside the system's folders, as conda's are, must still be found.
set_target_properties(ddpdiag PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ddpdiag DESTINATION "${prefix}bin")
install(TARGETS shim nccl_plugin DESTINATION "${prefix}lib/ddpdiag")
install(DIRECTORY ../man/ DESTINATION "${prefix}share/man/man1")
install(FILES completion.bash DESTINATION "${prefix}share/bash-completion/completions" RENAME ddpdiag)
install(FILES completion.zsh DESTINATION "${prefix}share/zsh/site-functions" RENAME _ddpdiag)
install(FILES NOTICES.md DESTINATION "${prefix}share/doc/ddpdiag")

# The licences of the code that is compiled in. build_wheel.py adds those of its own libraries.
foreach(package libcli11-dev libfmt-dev nlohmann-json3-dev)
  if(EXISTS "/usr/share/doc/${package}/copyright" AND NOT DDPDIAG_PORTABLE)
    install(FILES "/usr/share/doc/${package}/copyright"
      DESTINATION "${prefix}share/doc/ddpdiag/licenses/${package}")
  endif()
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ddpdiag project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Explains why a distributed PyTorch job hangs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It names the rank and the line, says why, and says what to change.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_STRIP_FILES ON)
include(CPack)
