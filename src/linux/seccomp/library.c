#include "linux/seccomp/library.h"

#include <dlfcn.h>
#include <link.h>

#include "base/text.h"

#define LIBRARY_NAME "libseccomp.so.2"

int library_open(struct library *library, struct error *err)
{
	struct link_map *map;

	library->handle = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
	if (!library->handle)
		return fail(err, ENOENT, "cannot load libseccomp: %s; install libseccomp2 or libseccomp",
			    dlerror());

#define FIND_FUNCTION(name)                                              \
	if (!(library->name = dlsym(library->handle, "seccomp_" #name))) \
		return fail(err, ENOENT, LIBRARY_NAME " lacks seccomp_" #name);
	LIBRARY_FUNCTIONS(FIND_FUNCTION)

	if (dlinfo(library->handle, RTLD_DI_LINKMAP, &map) == 0)
		library->path = text_copy(map->l_name);
	return 0;
}

void library_close(struct library *library)
{
	if (library->handle)
		dlclose(library->handle);
	library->handle = NULL;
}
