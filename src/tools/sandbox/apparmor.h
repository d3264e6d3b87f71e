/*
 * Ubuntu's kernels give an ordinary user a usable user namespace only in a program whose AppArmor profile
 * says so. Ours is contrib/apparmor/agentbox-builder.
 */
#pragma once

#include <sys/types.h>

#include "policy/profile/profile.h"

/* Starts the message of a sandbox that failed for want of the profile. */
#define APPARMOR_PROFILE_MISSING "AppArmor restricts user namespaces, and agentbox's profile is not loaded"

bool apparmor_restricts_caller(void);
/* Refuses the capabilities and the wall that our AppArmor profile would make useless. */
_must_check_ int apparmor_check_profile(const struct profile *profile, struct error *err);
/* Whether this child of ours runs, or ran, under the profile. */
bool apparmor_confines_builder(pid_t builder);
/* How to load the profile for the helpers of this agentbox binary. */
const char *apparmor_remedy(const char *runtime);
