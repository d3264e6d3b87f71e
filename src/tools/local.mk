# All but main is a library, which the unit tests and the fuzz targets link too.
noinst_LIBRARIES += libtools.a
libtools_a_SOURCES = \
	src/tools/box/call.c src/tools/box/call.h \
	src/tools/box/call_advice.c \
	src/tools/box/changes/apply_changes.c \
	src/tools/box/changes/base.c src/tools/box/changes/base.h \
	src/tools/box/changes/base_git.c \
	src/tools/box/changes/base_take.c \
	src/tools/box/changes/changes.h \
	src/tools/box/changes/checkout.c src/tools/box/changes/checkout.h \
	src/tools/box/changes/cmd_apply.c \
	src/tools/box/changes/cmd_diff.c \
	src/tools/box/changes/compare.c \
	src/tools/box/changes/comparison.c \
	src/tools/box/changes/content.c src/tools/box/changes/content.h \
	src/tools/box/changes/file_table.c src/tools/box/changes/file_table.h \
	src/tools/box/changes/host_check.c \
	src/tools/box/changes/ignore.c src/tools/box/changes/ignore.h \
	src/tools/box/changes/journal.c src/tools/box/changes/journal.h \
	src/tools/box/changes/journal_steps.c \
	src/tools/box/changes/patch.c \
	src/tools/box/changes/plain_git.c src/tools/box/changes/plain_git.h \
	src/tools/box/changes/upper_layer.c src/tools/box/changes/upper_layer.h \
	src/tools/box/cmd_box_exec.c \
	src/tools/box/cmd_inspect.c \
	src/tools/box/cmd_jobs.c \
	src/tools/box/cmd_lifecycle.c \
	src/tools/box/cmd_ls.c \
	src/tools/box/cmd_new.c \
	src/tools/box/cmd_port.c \
	src/tools/box/cmd_rm.c \
	src/tools/box/cmd_snapshot.c \
	src/tools/box/code/cell.c src/tools/box/code/cell.h \
	src/tools/box/code/cmd_code.c \
	src/tools/box/code/interpreter.c src/tools/box/code/interpreter.h \
	src/tools/box/code/reply.c src/tools/box/code/reply.h \
	src/tools/box/commands.h \
	src/tools/box/copies.c src/tools/box/copies.h \
	src/tools/box/copy/cmd_cp.c \
	src/tools/box/copy/transfer.c src/tools/box/copy/transfer.h \
	src/tools/box/git/box_git.c src/tools/box/git/box_git.h \
	src/tools/box/git/commits.h \
	src/tools/box/git/commits_bring.c \
	src/tools/box/git/commits_check.c \
	src/tools/box/git/host_git.c src/tools/box/git/host_git.h \
	src/tools/box/git/pin.h \
	src/tools/box/git/pin_copy.c \
	src/tools/box/git/pin_files.c \
	src/tools/box/git/pin_record.c \
	src/tools/box/git/pin_source.c \
	src/tools/box/git/tips.c src/tools/box/git/tips.h \
	src/tools/box/jobs.c src/tools/box/jobs.h \
	src/tools/box/operations.h \
	src/tools/box/record.c src/tools/box/record.h \
	src/tools/box/repository.c src/tools/box/repository.h \
	src/tools/box/running.c src/tools/box/running.h \
	src/tools/box/box_store.c src/tools/box/store.h \
	src/tools/box/workspace.c src/tools/box/workspace.h \
	src/tools/cmd_box.c \
	src/tools/cmd_doctor.c \
	src/tools/cmd_explain.c \
	src/tools/cmd_image.c \
	src/tools/cmd_install.c \
	src/tools/cmd_profile.c \
	src/tools/cmd_sandbox.c \
	src/tools/cmd_serve.c \
	src/tools/data.c src/tools/data.h \
	src/tools/doctor/call_runtime.c \
	src/tools/doctor/check_cgroups.c \
	src/tools/doctor/check_engines.c \
	src/tools/doctor/check_sandbox.c \
	src/tools/doctor/check_users.c \
	src/tools/doctor/check_walls.c \
	src/tools/doctor/doctor.c src/tools/doctor/doctor.h \
	src/tools/doctor/trial.c \
	src/tools/explain_wall.c src/tools/explain_wall.h \
	src/tools/find_container.c src/tools/find_container.h \
	src/tools/image/image.c src/tools/image/image.h \
	src/tools/image/image_cache.c src/tools/image/image_cache.h \
	src/tools/image/image_log.c src/tools/image/image_log.h \
	src/tools/image/image_pull.c src/tools/image/image_pull.h \
	src/tools/image/image_record.c src/tools/image/image_record.h \
	src/tools/image/image_source.c src/tools/image/image_source.h \
	src/tools/image/image_step.c src/tools/image/image_step.h \
	src/tools/image/image_user.c src/tools/image/image_user.h \
	src/tools/install/apply.c \
	src/tools/install/config_file.c \
	src/tools/install/containerd.c \
	src/tools/install/crio.c \
	src/tools/install/describe.c \
	src/tools/install/distributions.c \
	src/tools/install/docker.c \
	src/tools/install/engines.h \
	src/tools/install/install.c src/tools/install/install.h \
	src/tools/install/podman.c \
	src/tools/install/toml.c src/tools/install/toml.h \
	src/tools/install/toml_file.c \
	src/tools/mcp/box_description.c src/tools/mcp/box_description.h \
	src/tools/mcp/cmd_mcp.c \
	src/tools/mcp/exchange.c src/tools/mcp/exchange.h \
	src/tools/mcp/first_box.c src/tools/mcp/first_box.h \
	src/tools/mcp/holdings.c src/tools/mcp/holdings.h \
	src/tools/mcp/message_reader.c src/tools/mcp/message_reader.h \
	src/tools/mcp/methods.c \
	src/tools/mcp/open_calls.c \
	src/tools/mcp/outbox.c src/tools/mcp/outbox.h \
	src/tools/mcp/rpc.c src/tools/mcp/rpc.h \
	src/tools/mcp/server.c src/tools/mcp/server.h \
	src/tools/mcp/tool.c src/tools/mcp/tool.h \
	src/tools/mcp/tool_copies.c \
	src/tools/mcp/tool_files.c \
	src/tools/mcp/tool_job.c \
	src/tools/mcp/tool_result.c src/tools/mcp/tool_result.h \
	src/tools/mcp/tool_run.c \
	src/tools/mcp/worker.c src/tools/mcp/worker.h \
	src/tools/profile_create.c src/tools/profile_create.h \
	src/tools/sandbox/advice.c src/tools/sandbox/advice.h \
	src/tools/sandbox/advice_denials.c \
	src/tools/sandbox/advice_network.c \
	src/tools/sandbox/advice_programs.c \
	src/tools/sandbox/advice_workspace.c \
	src/tools/sandbox/apparmor.c src/tools/sandbox/apparmor.h \
	src/tools/sandbox/builder.c src/tools/sandbox/builder.h \
	src/tools/sandbox/capture.c src/tools/sandbox/capture.h \
	src/tools/sandbox/command_line.c src/tools/sandbox/command_line.h \
	src/tools/sandbox/environment.c \
	src/tools/sandbox/hidden_paths.c \
	src/tools/sandbox/host_files.c src/tools/sandbox/host_files.h \
	src/tools/sandbox/installations.c src/tools/sandbox/installations.h \
	src/tools/sandbox/output_forwarder.c src/tools/sandbox/output_forwarder.h \
	src/tools/sandbox/programs.c src/tools/sandbox/programs.h \
	src/tools/sandbox/sandbox.c src/tools/sandbox/sandbox.h \
	src/tools/sandbox/sandbox_config.c src/tools/sandbox/sandbox_config.h \
	src/tools/sandbox/script.c src/tools/sandbox/script.h \
	src/tools/sandbox/session.c src/tools/sandbox/session.h \
	src/tools/sandbox/shares.c \
	src/tools/sandbox/stdin_forwarder.c src/tools/sandbox/stdin_forwarder.h \
	src/tools/sandbox/stream_pipe.c src/tools/sandbox/stream_pipe.h \
	src/tools/sandbox/system_files.c \
	src/tools/sandbox/toolchains.c \
	src/tools/sandbox/view.c src/tools/sandbox/view.h \
	src/tools/sandbox/workspace_git.c \
	src/tools/setting_options.c src/tools/setting_options.h

pkglibexec_PROGRAMS += libexec/agentbox/tools
libexec_agentbox_tools_SOURCES = src/tools/tools_main.c
libexec_agentbox_tools_LDADD = libtools.a $(LDADD)

# The programs that run cells, as the bytes of an array each.
CELL_DRIVERS = src/tools/box/code/driver.bash src/tools/box/code/driver.js src/tools/box/code/driver.py
BUILT_SOURCES += cell_drivers.h
CLEANFILES += cell_drivers.h
EXTRA_DIST += $(CELL_DRIVERS)

cell_drivers.h: $(CELL_DRIVERS)
	$(AM_V_GEN)for file in $^; do echo "static const unsigned char driver_$${file##*.}[] = {"; \
		od -An -v -tu1 $$file | sed 's/[0-9][0-9]*/&,/g'; echo '0 };'; done >$@.new && mv $@.new $@

$(libtools_a_OBJECTS): | cell_drivers.h
