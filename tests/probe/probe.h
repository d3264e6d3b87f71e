/* A static program that the tests run inside containers. */
#pragma once

/* Each takes the arguments after the command's name, and returns the exit status. */
int probe_facts(char **args);
int probe_pause(char **args);
int probe_syscalls(char **args);

/* "OK" for a result that is not negative, else the name of errno. */
const char *outcome(long result);
