/* An engine's configuration. Any UTF-8 text, once quoted, must also be a key and a value that read back. */
#include "fuzz.h"

#include "tools/install/toml.h"

static void fuzz(const char *text, size_t length)
{
	const char *quoted = toml_quote(text_copy_part(text, length));
	struct json *root;
	struct error err;

	if (!accepted(toml_parse("config.toml", text, &root, &err), &err))
		return;
	REQUIRE(root->type == JSON_OBJECT);
	if (!text_is_utf8(text))
		return;
	REQUIRE(toml_parse("quoted", text_format("%s = %s\n", quoted, quoted), &root, &err) == 0);
	REQUIRE(text_equal(json_text(TOML_GET(root, text)), text));
}
