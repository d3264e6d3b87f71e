noinst_LIBRARIES += libruntime.a
libruntime_a_SOURCES = \
	src/runtime/audit.c src/runtime/audit.h \
	src/runtime/child.c src/runtime/child.h \
	src/runtime/child_wall.c src/runtime/child_wall.h \
	src/runtime/create.c \
	src/runtime/decide.c src/runtime/decide.h \
	src/runtime/exec.c \
	src/runtime/helpers.c src/runtime/helpers.h \
	src/runtime/monitor_client.c src/runtime/monitor_client.h \
	src/runtime/mount_service.c \
	src/runtime/notify.c src/runtime/notify.h \
	src/runtime/parent.c src/runtime/parent.h \
	src/runtime/peers.c \
	src/runtime/ports.c src/runtime/ports.h \
	src/runtime/runtime.h \
	src/runtime/secrets.c \
	src/runtime/start.c \
	src/runtime/state/live.c \
	src/runtime/state/state.h \
	src/runtime/state/state_format.c \
	src/runtime/state/store.c \
	src/runtime/status.c src/runtime/status.h \
	src/runtime/teardown.c \
	src/runtime/update.c \
	src/runtime/wall_engine.c \
	src/runtime/wall_launch.c
