/* What holds for any wall that has a kernel of its own. `under` names it in a refusal, as in "under gVisor".
 */
#pragma once

#include "policy/profile/rewrite.h"

#define ELSEWHERE "or choose another \"isolation\""

/* The process, and then the rest of the config. */
void own_kernel_judge_process(struct rewrite *rewrite, const char *under);
void own_kernel_judge_config(struct rewrite *rewrite, const char *under);
/* Refuses an engine's filter that uses this action. `why` follows the wall's name. */
void own_kernel_refuse_action(struct rewrite *rewrite, const char *action, const char *under,
			      const char *why);
/* The limit is set behind the wall once. This takes an unchanged one out of the update. */
void own_kernel_judge_pids_update(struct rewrite *rewrite, const struct policy *policy, const char *under);
/* For a container behind any wall, if it would share the network of one whose loopback is behind its own. */
void own_kernel_judge_peer(struct rewrite *rewrite);
