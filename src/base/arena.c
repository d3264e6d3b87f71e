#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

/* One malloc block per allocation, so that sanitizers see every boundary. */
struct arena_block {
	struct arena_block *previous;
	max_align_t payload[];
};

static struct arena_block *newest;

void *arena_alloc(size_t size)
{
	struct arena_block *block = size < SIZE_MAX / 2 ? calloc(1, sizeof(*block) + size) : NULL;

	if (!block) {
		log_out_of_memory();
		_exit(EXIT_FAILURE);
	}
	block->previous = newest;
	newest = block;
	return block->payload;
}

void *arena_array(size_t count, size_t size)
{
	size_t total;

	return arena_alloc(__builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

void *arena_copy(const void *bytes, size_t size)
{
	void *copy = arena_alloc(size);

	return size > 0 ? memcpy(copy, bytes, size) : copy;
}

struct arena_block *arena_mark(void)
{
	return newest;
}

void arena_release(struct arena_block *mark)
{
	while (newest != mark) {
		struct arena_block *block = newest;

		newest = block->previous;
		free(block);
	}
}
