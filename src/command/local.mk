noinst_LIBRARIES += libcommand.a
libcommand_a_SOURCES = \
	src/command/command.h \
	src/command/command_list.c \
	src/command/dispatch.c \
	src/command/foreground.c src/command/foreground.h \
	src/command/options.c src/command/options.h \
	src/command/output.c
