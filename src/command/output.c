/* What commands print on stdout. */
#include "command/command.h"

#include <ctype.h>
#include <string.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"

#define COLUMN_GAP 3

int print_text(const char *text, struct error *err)
{
	int result = fd_write_all(STDOUT_FILENO, text, strlen(text));

	return result < 0 ? fail_code(err, result, "cannot write the output") : 0;
}

int print_json(const struct json *document, unsigned flags, struct error *err)
{
	int result = fd_write_json(STDOUT_FILENO, document, flags);

	return result < 0 ? fail_code(err, result, "cannot write the output") : 0;
}

int print_table(oci_strings cells, size_t columns, struct error *err)
{
	size_t *widths = NEW_ARRAY(size_t, columns);
	struct builder table = { 0 };

	for (size_t i = 0; i < cells.count; i++)
		if (strlen(cells.items[i]) > widths[i % columns])
			widths[i % columns] = strlen(cells.items[i]);
	for (size_t i = 0; i < cells.count; i++) {
		char *cell = text_copy(cells.items[i]);

		for (char *c = cell; *c; c++)
			*c = iscntrl((unsigned char)*c) ? '?' : *c;
		if (i % columns == columns - 1)
			builder_format(&table, "%s\n", cell);
		else
			builder_format(&table, "%-*s", (int)widths[i % columns] + COLUMN_GAP, cell);
	}
	return print_text(builder_text(&table), err);
}
