#!/bin/sh
set -eu
cd /tmp
cat >main.c <<'END'
#include <stdio.h>
#include <stdlib.h>

int answer(int value) { return value * 2; }

int main(int argc, char **argv)
{
	char *bytes = malloc(1);

	bytes[argc - 1] = 1;
	printf("%d\n", answer(21));
	free(bytes);
}
END
cat >Makefile <<'END'
all: plain sanitized
sanitized: CFLAGS = -fsanitize=address,undefined
plain sanitized: main.c ; $(CC) -g $(CFLAGS) -o $@ $<
END
make -s -j2
./plain
./sanitized
./sanitized overflow 2>&1 | grep -o -m 1 heap-buffer-overflow
gdb -batch -ex 'break answer' -ex run -ex 'print value' ./plain 2>&1 | grep '^.1 = '
