noinst_LIBRARIES += libsys.a
libsys_a_SOURCES = \
	src/sys/channel.c src/sys/channel.h \
	src/sys/exe_link.c src/sys/exe_link.h \
	src/sys/file.c src/sys/file.h \
	src/sys/forked.c src/sys/forked.h \
	src/sys/helper.c src/sys/helper.h \
	src/sys/helper_files.c src/sys/helper_files.h \
	src/sys/id_maps.c src/sys/id_maps.h \
	src/sys/loop.c src/sys/loop.h \
	src/sys/mount_table.c src/sys/mount_table.h \
	src/sys/netlink.c src/sys/netlink.h \
	src/sys/passwd.c src/sys/passwd.h \
	src/sys/procfs.c src/sys/procfs.h \
	src/sys/root.c src/sys/root.h \
	src/sys/sealed_copy.c src/sys/sealed_copy.h \
	src/sys/stamp.h \
	src/sys/syscalls.h \
	src/sys/task.c src/sys/task.h \
	src/sys/terminal.c src/sys/terminal.h \
	src/sys/tree.c src/sys/tree.h \
	src/sys/unix.c src/sys/unix.h
