/* cgroup_meter, reading copies of the files that the kernel has in cgroup v1 and v2. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "linux/cgroup/hierarchy.h"
#include "linux/cgroup/usage.h"
#include "sys/file.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define ABSENT (-1)

/* The files are gone before the first read, so only descriptors can reach them. */
static void check(const char *controllers, const struct oci_pair *files, const int64_t *expected)
{
	char path[] = "/tmp/agentbox-usage-XXXXXX";
	struct cgroup_directory directory = { .controllers = controllers,
					      .mount = CGROUP_ROOT,
					      .path = mkdtemp(path) };
	struct cgroup cgroup = { .manager = CGROUP_FS, .directories = { .items = &directory, .count = 1 } };
	struct cgroup_meter meter;

	assert_non_null(directory.path);
	for (const struct oci_pair *file = files; file->key; file++)
		assert_int_equal(file_replace(AT_FDCWD, text_format("%s/%s", path, file->key), file->value,
					      strlen(file->value), 0600),
				 0);
	cgroup_meter_open(&cgroup, &meter);
	for (const struct oci_pair *file = files; file->key; file++)
		assert_int_equal(unlink(text_format("%s/%s", path, file->key)), 0);
	assert_int_equal(rmdir(path), 0);
	cgroup_meter_read(&meter);
	cgroup_meter_read(&meter);
	cgroup_meter_close(&meter);
	cgroup_meter_read(&meter);
	for (size_t i = 0; i < CGROUP_FIGURE_COUNT; i++)
		assert_int_equal(meter.figures[i].set ? (int64_t)meter.figures[i].value : ABSENT,
				 expected[i]);
}

static void test_v2(void **state)
{
	static const struct oci_pair files[] = {
		{ "cpu.stat", "usage_usec 1500\nuser_usec 1000\n" },
		{ "memory.peak", "4096\n" },
		{ "io.stat", "8:0 rbytes=1 wbytes=20 rios=7 dbytes=9\n8:16 rbytes=300 wbytes=0\n" },
		{ "memory.events", "max 9\noom 3\noom_kill 2\noom_group_kill 1\n" },
		{ "pids.events", "max 0\n" },
		{ 0 },
	};

	(void)state;
	check("", files, (int64_t[]){ 1500, 4096, ABSENT, 321, 2, 0 });
}

static void test_v1(void **state)
{
	static const struct oci_pair files[] = {
		{ "cpuacct.usage", "1500999\n" },
		{ "memory.max_usage_in_bytes", "4096\n" },
		{ "pids.peak", "3\n" },
		{ "blkio.throttle.io_service_bytes_recursive", "Total 0\n" },
		{ "memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n" },
		{ "pids.events", "max 5\n" },
		{ 0 },
	};

	(void)state;
	check("cpuacct,memory,pids,blkio", files, (int64_t[]){ 1500, 4096, 3, ABSENT, 2, 5 });
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_v2), cmocka_unit_test(test_v1) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
