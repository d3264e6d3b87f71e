/* FOR_EACH, for lists that are const too. */
#pragma once

#include "base/list.h"

#undef FOR_EACH
#define FOR_EACH(item, list)                                                                             \
	for (__typeof__(&*(list).items) item = (list).items; item && item < (list).items + (list).count; \
	     item++)
