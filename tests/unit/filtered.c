#include "filtered.h"

#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/document.h"
#include "base/text.h"
#include "host/host.h"
#include "sys/file.h"

struct seccomp_data last_notified;
const char *runtime_directory;

const char *host_state_directory(void)
{
	return runtime_directory ? text_format("%s/agentbox", runtime_directory) : NULL;
}

struct child_report {
	bool loaded;
	int result;
};

static int make_call(const struct seccomp_data *call)
{
	const __u64 *a = call->args;

#ifdef __x86_64__
	if (call->arch == AUDIT_ARCH_I386) {
		int result = call->nr;

		__asm__ volatile("int $0x80" : "+a"(result) : "b"(0), "c"(0), "d"(0) : "memory");
		return result < 0 ? -result : 0;
	}
#endif
	return syscall(call->nr, a[0], a[1], a[2], a[3], a[4], a[5]) < 0 ? errno : 0;
}

/* The child shares the parent's descriptors (CLONE_FILES), and writes its listener's number to `ready`. */
static void run_child(const struct filters *filters, const struct seccomp_data *call, int ready,
		      volatile struct child_report *report)
{
	int engine_listener, listener;
	struct error err;

	signal(SIGSYS, SIG_DFL);
	signal(SIGSEGV, SIG_DFL);
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	    filter_load(&filters->engine, &engine_listener, &err) == 0 &&
	    filter_load(&filters->profile, &listener, &err) == 0) {
		listener = listener < 0 ? engine_listener : listener;
		report->loaded = listener < 0 || write(ready, &listener, sizeof(listener)) > 0;
		report->result = make_call(call);
	}
	syscall(SYS_exit_group, 0);
}

static void answer_until_exit(int ready, int pidfd)
{
	struct pollfd events[] = { { .fd = ready, .events = POLLIN }, { .fd = pidfd, .events = POLLIN } };
	struct seccomp_notif request = { 0 };
	_cleanup_close_ int listener = -1;

	assert_true(poll(events, 2, -1) > 0);
	if (!events[0].revents)
		return;
	assert_int_equal(read(ready, &listener, sizeof(listener)), sizeof(listener));
	events[0].fd = listener;
	assert_true(poll(events, 2, -1) > 0);
	if (!(events[0].revents & POLLIN))
		return;
	assert_int_equal(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request), 0);
	last_notified = request.data;

	struct seccomp_notif_resp response = { .id = request.id, .error = -ANSWERED };

	assert_int_equal(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response), 0);
}

int outcome(const struct filters *filters, struct seccomp_data call)
{
	static struct child_report *report;
	int ready[2], pidfd;

	if (!report)
		report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
			      0);
	*report = (struct child_report){ .result = KILLED };
	assert_int_equal(pipe(ready), 0);

	pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0);

	if (child == 0)
		run_child(filters, &call, ready[1], report);
	assert_true(child > 0);
	answer_until_exit(ready[0], pidfd);
	assert_int_equal(waitpid(child, NULL, 0), child);
	close(ready[0]);
	close(ready[1]);
	close(pidfd);
	assert_true(report->loaded);
	return report->result;
}

struct oci_seccomp seccomp_from(const char *text)
{
	struct oci_seccomp seccomp = { 0 };
	char *json = text_copy(text);
	struct json *root;
	struct error err;

	for (char *quote = json; (quote = strchr(quote, '\''));)
		*quote = '"';
	if (document_parse("test", json, strlen(json), 0, &root, &err) < 0 ||
	    document_decode(&oci_seccomp_schema, "test", root, &seccomp, &err) < 0)
		assert_string_equal(err.message, "");
	return seccomp;
}

struct filters compiled(const char *engine, struct syscall_policy policy, bool watch_denials)
{
	struct oci_seccomp seccomp = seccomp_from(engine);
	struct filters filters = { 0 };
	struct error err;

	if ((watch_denials ? filters_compile_watched : filters_compile)(&seccomp, &policy, &filters, &err) <
	    0)
		assert_string_equal(err.message, "");
	return filters;
}

bool runs_i386(void)
{
#ifdef __x86_64__
	return outcome(&(struct filters){ 0 }, I386_CALL(I386_GETPID)) == 0;
#else
	return false;
#endif
}
