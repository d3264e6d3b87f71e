bin_PROGRAMS = agentbox
agentbox_SOURCES = \
	src/cli/agentbox_main.c \
	src/cli/attachment.c src/cli/attachment.h \
	src/cli/child_wait.c src/cli/child_wait.h \
	src/cli/cmd_create.c \
	src/cli/cmd_delete.c \
	src/cli/cmd_events.c \
	src/cli/cmd_exec.c \
	src/cli/cmd_features.c \
	src/cli/cmd_kill.c \
	src/cli/cmd_pause.c \
	src/cli/cmd_ps.c \
	src/cli/cmd_spec.c \
	src/cli/cmd_start.c \
	src/cli/cmd_state.c \
	src/cli/cmd_update.c \
	src/cli/sandbox_builder.c src/cli/sandbox_builder.h
