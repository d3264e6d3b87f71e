libagentbox_a_SOURCES += \
	src/install/config_file.c \
	src/install/containerd.c \
	src/install/crio.c \
	src/install/docker.c \
	src/install/engines.h \
	src/install/install.c src/install/install.h \
	src/install/podman.c \
	src/install/toml.c src/install/toml.h \
	src/install/toml_file.c
agentbox_SOURCES += src/cli/cmd_install.c
