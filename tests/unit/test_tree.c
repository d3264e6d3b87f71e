/* tree_remove, while somebody else changes the tree at the worst moment. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "sys/tree.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static struct {
	const char *directory; /* the one that is meddled with */
	unsigned late_files;   /* each is added just before an rmdir of it */
	bool vanishes;         /* as soon as it is known to be a directory */
} meddler;

/* Takes the place of the C library's, to give the meddler its turn. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): its names are reserved */
int unlinkat(int dir, const char *name, int flags)
{
	bool its_turn = text_equal(name, meddler.directory);

	if (its_turn && flags == AT_REMOVEDIR && meddler.late_files > 0) {
		meddler.late_files--;
		assert_int_equal(mknodat(dir, text_format("%s/late", name), S_IFREG | 0600, 0), 0);
	}

	int result = (int)syscall(SYS_unlinkat, dir, name, flags);

	if (its_turn && meddler.vanishes)
		assert_int_equal(syscall(SYS_unlinkat, dir, name, AT_REMOVEDIR), 0);
	return result;
}

/* Removes a new tree, top/inner. `left` tells whether the top is still there. */
static int remove_new_tree(bool *left)
{
	char path[] = "/tmp/agentbox-tree-XXXXXX";

	assert_non_null(mkdtemp(path));

	_cleanup_close_ int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	assert_int_equal(mkdirat(dir, "top", 0700), 0);
	assert_int_equal(mkdirat(dir, "top/inner", 0700), 0);

	int result = tree_remove(dir, "top");

	*left = faccessat(dir, "top", F_OK, 0) == 0;
	meddler = (typeof(meddler)){ 0 };
	assert_int_equal(tree_remove(AT_FDCWD, path), 0);
	return result;
}

static void late_files_go_too(void **state)
{
	oci_strings directories = STRINGS("top", "inner");
	bool left;

	(void)state;
	FOR_EACH (directory, directories) {
		meddler = (typeof(meddler)){ .directory = *directory, .late_files = 2 };
		assert_int_equal(remove_new_tree(&left), 0);
		assert_false(left);
	}
}

static void a_writer_that_never_stops_cannot_hold_it_up(void **state)
{
	bool left;

	(void)state;
	meddler = (typeof(meddler)){ .directory = "inner", .late_files = UINT32_MAX };
	assert_int_equal(remove_new_tree(&left), -ENOTEMPTY);
	assert_true(left);
}

static void a_directory_that_another_removes_is_passed_over(void **state)
{
	bool left;

	(void)state;
	meddler = (typeof(meddler)){ .directory = "inner", .vanishes = true };
	assert_int_equal(remove_new_tree(&left), 0);
	assert_false(left);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(late_files_go_too),
		cmocka_unit_test(a_writer_that_never_stops_cannot_hold_it_up),
		cmocka_unit_test(a_directory_that_another_removes_is_passed_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
