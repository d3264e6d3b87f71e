noinst_LIBRARIES += libhost.a
libhost_a_SOURCES = \
	src/host/engine_libraries.c \
	src/host/host.c src/host/host.h \
	src/host/id_ranges.c src/host/id_ranges.h \
	src/host/inspect.c src/host/inspect.h \
	src/host/inspect_destinations.c \
	src/host/inspect_machine.c \
	src/host/inspect_owners.c \
	src/host/inspect_sockets.c \
	src/host/inspect_sources.c \
	src/host/inspect_steps.h \
	src/host/inspect_users.c \
	src/host/own_places.c src/host/own_places.h \
	src/host/profile_files.c src/host/profile_files.h \
	src/host/secret_sources.c src/host/secret_sources.h \
	src/host/subordinate_ids.c src/host/subordinate_ids.h \
	src/host/vm_files.c \
	src/host/wall_engines.c src/host/wall_engines.h
