/* Reads and replaces the block between "# BEGIN agentbox" and "# END agentbox" in an engine's TOML file. */
#include <glob.h>
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "tools/install/engines.h"

#define BLOCK_START "# BEGIN agentbox"
#define BLOCK_END "# END agentbox"

static const char *next_line(const char *line)
{
	line += strcspn(line, "\n");
	return line + (*line == '\n');
}

static const char *find_line(const char *text, const char *start)
{
	for (; *text; text = next_line(text))
		if (text_after(text + strspn(text, " \t"), start))
			return text;
	return NULL;
}

/* A key right after our block belongs to the block's last table, and would move if the block changed. */
static bool starts_with_key(const char *text)
{
	text += strspn(text, " \t\r\n");
	while (*text == '#') {
		text = next_line(text);
		text += strspn(text, " \t\r\n");
	}
	return *text && *text != '[';
}

int toml_file_load(const char *path, struct toml_file *file, struct error *err)
{
	struct builder theirs = { 0 };
	struct json *root;

	*file = (struct toml_file){ .path = path, .tail = "" };
	TRY(config_read(path, &file->text, err));
	file->head = file->text ?: "";

	const char *start = find_line(file->head, BLOCK_START),
		   *end = start ? find_line(start, BLOCK_END) : NULL;

	if (start && !end)
		return fail(err, EINVAL, "%s: \"" BLOCK_START "\" has no \"" BLOCK_END "\" after it", path);
	if (start) {
		file->has_block = true;
		file->head = text_copy_part(file->text, (size_t)(start - file->text));
		file->tail = next_line(end);
		if (toml_parse(path, text_copy_part(start, (size_t)(end - start)), &root, err) == 0)
			file->ours = root;
	}
	if (starts_with_key(file->tail))
		return fail(err, EINVAL, "%s: a key follows \"" BLOCK_END "\"; move it to its own table",
			    path);

	/* Replace our block with blank lines, so that a parse error gives the right line number. */
	builder_format(&theirs, "%s", file->head);
	for (const char *line = start; start && line < file->tail; line = next_line(line))
		builder_add(&theirs, "\n", 1);
	builder_format(&theirs, "%s", file->tail);
	TRY(toml_parse(path, builder_text(&theirs), &root, err));
	file->theirs = root;
	return 0;
}

static int stop_unless_absent(const char *directory, int error)
{
	(void)directory;
	return error != ENOENT && error != ENOTDIR;
}

int toml_files_load(const char *pattern, toml_files *files, struct error *err)
{
	_cleanup_(globfree) glob_t matches = { 0 };
	int result = glob(pattern, 0, stop_unless_absent, &matches);
	struct toml_file file;

	if (result != 0 && result != GLOB_NOMATCH)
		return fail(err, EIO, "cannot list %s", pattern);
	for (size_t i = 0; i < matches.gl_pathc; i++) {
		if (text_ends_with(matches.gl_pathv[i], BACKUP_SUFFIX))
			continue;
		TRY(toml_file_load(text_copy(matches.gl_pathv[i]), &file, err));
		LIST_APPEND(*files, file);
	}
	return 0;
}

const struct json *toml_files_get(toml_files files, const char **source, const char *const keys[])
{
	for (size_t i = files.count; i-- > 0;) {
		const struct json *value = toml_get(files.items[i].theirs, keys);

		if (value && source)
			*source = files.items[i].path;
		if (value)
			return value;
	}
	return NULL;
}

static const char *with_final_newline(const char *text)
{
	return !*text || text_ends_with(text, "\n") ? text : text_format("%s\n", text);
}

int toml_file_set_block(struct installation *plan, const struct toml_file *file, const char *block,
			struct error *err)
{
	const char *backup = config_backup(file->path), *rest = text_format("%s%s", file->head, file->tail);
	struct edit edit = { .path = file->path, .before = file->text, .after = file->text };
	struct json *root;

	edit.back_up = file->has_block ? *rest && !backup : file->text != NULL;
	if (*block) {
		edit.after = text_format("%s" BLOCK_START
					 ": `agentbox install` replaces this block.\n%s" BLOCK_END "\n%s",
					 with_final_newline(file->head), block, file->tail);
		if (toml_parse(file->path, edit.after, &root, err) < 0)
			return fail(err, EINVAL,
				    "%s: cannot add to a table that is written inline; give it a [header]",
				    file->path);
	} else if (file->has_block) {
		edit.after = backup && text_equal(with_final_newline(backup), rest) ? backup
			     : *rest                                                ? rest
										    : NULL;
	}
	config_change(plan, edit);
	return 0;
}
