/* What the runtime opens and compiles for a child that is to become wall-proxy. */
#include "runtime/child_wall.h"

#include <sys/socket.h>

#include "sys/helper_files.h"
#include "sys/unix.h"

void wall_launch_close(struct wall_launch *launch)
{
	fd_close(&launch->proxy_program);
	fd_close(&launch->socket);
	fd_close(&launch->engine_program);
	fd_close(&launch->init_program);
	microvm_close(&launch->vm);
}

static int open_for_any_process(const struct policy *policy, struct wall_launch *launch, struct error *err)
{
	TRY(helper_open("wall-proxy", &launch->proxy_program, err));
	return wall_filters_compile(policy, &launch->filters, err);
}

int wall_launch_open(const struct policy *policy, struct wall_launch *launch, struct error *err)
{
	launch->engine_program = open(policy->isolation_engine, O_RDONLY | O_CLOEXEC);
	if (launch->engine_program < 0)
		return fail_errno(err, "cannot open %s", policy->isolation_engine);
	TRY(helper_open("init", &launch->init_program, err));
	if (policy->isolation == ISOLATION_MICROVM)
		TRY(microvm_open(&policy->vm.files, launch->init_program, &launch->vm, err));
	return open_for_any_process(policy, launch, err);
}

int wall_launch_listen(const struct container *container, struct wall_launch *launch, struct error *err)
{
	launch->socket = socket_bind(container->dir, WALL_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK);
	if (launch->socket < 0 || listen(launch->socket, SOMAXCONN) < 0)
		return fail_code(err, launch->socket < 0 ? launch->socket : errno,
				 "cannot make the wall's socket");
	return 0;
}

int wall_launch_join(const struct container *container, const struct policy *policy,
		     struct wall_launch *launch, struct error *err)
{
	launch->socket = socket_connect(container->dir, WALL_SOCKET, SOCK_SEQPACKET);
	if (launch->socket == -ECONNREFUSED)
		return fail(err, ESRCH, "cannot exec in a stopped container");
	if (launch->socket < 0)
		return fail_code(err, launch->socket, "cannot reach the wall's socket");
	return open_for_any_process(policy, launch, err);
}
