/*
 * The programs of one build rely on each other's requests, so each carries a stamp that the others read
 * before they run it. It is an ELF note, which linkers put in the first page and `strip` keeps.
 */
#pragma once

#include "commit.h" /* made by the build */

#define BUILD_NAME PACKAGE_VERSION " " BUILD_COMMIT
#define STAMP_PREFIX "agentbox-stamp "

/* Once in each program, at file scope. */
#define PROGRAM_STAMP(name)                                            \
	__asm__(".pushsection .note.agentbox, \"a\", %note\n"          \
		".balign 4\n"                                          \
		".long 2f - 1f, 0, 1\n"                                \
		"1: .asciz \"" STAMP_PREFIX name " " BUILD_NAME "\"\n" \
		"2: .balign 4\n"                                       \
		".popsection")
