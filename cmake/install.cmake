# Installs the headers and the CMake package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(xgrad_package_dir ${CMAKE_INSTALL_DATADIR}/cmake/xgrad)
install(DIRECTORY include/xgrad TYPE INCLUDE)
install(TARGETS xgrad EXPORT xgradTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT xgradTargets NAMESPACE xgrad:: DESTINATION ${xgrad_package_dir})
write_basic_package_version_file(xgradConfigVersion.cmake COMPATIBILITY AnyNewerVersion
                                 ARCH_INDEPENDENT)
install(FILES cmake/xgradConfig.cmake cmake/xgradDependencies.cmake cmake/xgradMpi.cmake
              cmake/xgradRuntime.cmake cmake/xgradOptional.cmake
              ${PROJECT_BINARY_DIR}/xgradConfigVersion.cmake
        DESTINATION ${xgrad_package_dir})
install(DIRECTORY runtime DESTINATION ${xgrad_package_dir})
install(FILES LICENSE TYPE DOC)

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR TGZ)
    set(CPACK_PACKAGE_FILE_NAME xgrad-${PROJECT_VERSION})
    set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
    set(CPACK_SOURCE_IGNORE_FILES /build/ /[.]git/)
    include(CPack)
endif()
