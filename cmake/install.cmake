# What `cmake --install` lays out, and the Debian package that CPack makes of it.
include(GNUInstallDirs)

install(TARGETS raftbus)
install(PROGRAMS deploy/systemd/raftbus-backup TYPE BIN)
install(FILES deploy/systemd/raftbus.service deploy/systemd/raftbus-backup.service deploy/systemd/raftbus-backup.timer
        DESTINATION lib/systemd/system)
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME raftbus.conf)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY deploy/haproxy deploy/prometheus deploy/grafana DESTINATION ${CMAKE_INSTALL_DATADIR}/raftbus)

# The program prints these itself, so they always match it.
function(raftbus_install_output path pipeline)
    set(output ${PROJECT_BINARY_DIR}/generated/${path})
    cmake_path(GET output PARENT_PATH made_in)
    cmake_path(GET path PARENT_PATH destination)
    file(MAKE_DIRECTORY ${made_in})
    add_custom_command(OUTPUT ${output} DEPENDS raftbus VERBATIM
                       COMMAND bash -o pipefail -c "\"$0\" ${pipeline} >\"$1\"" $<TARGET_FILE:raftbus> ${output})
    install(FILES ${output} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/${destination})
    target_sources(generated PRIVATE ${output})
endfunction()

add_custom_target(generated ALL)
raftbus_install_output(man/man1/raftbus.1.gz "manual | gzip -9n")
raftbus_install_output(bash-completion/completions/raftbus "completion bash")
raftbus_install_output(zsh/vendor-completions/_raftbus "completion zsh")
raftbus_install_output(fish/vendor_completions.d/raftbus.fish "completion fish")

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                                                WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The raftbus maintainers <maintainers@raftbus.invalid>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "replicated message broker for Azure Service Bus clients")
set(CPACK_PACKAGE_DESCRIPTION "Queues and topics that the official Service Bus SDKs use unchanged. Whatever
it acknowledges is synced to disk on a majority of three replicas.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# libraft's buffer ownership differs between releases that share a soname.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libraft0 (>= ${raft_VERSION}), libraft0 (<< ${raft_VERSION}.1), \
systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(script postinst prerm postrm)
    list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/deploy/debian/${script})
endforeach()
include(CPack)
