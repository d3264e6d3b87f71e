#include "policy/config/capabilities.h"

#include <ctype.h>
#include <strings.h>
#include <sys/capability.h>

#include "base/list.h"
#include "base/text.h"

int capability_number(const char *name)
{
	cap_value_t number;

	/* cap_from_name would also accept a number, or a name followed by punctuation. */
	for (const char *c = name; *c; c++)
		if (!isalpha((unsigned char)*c) && *c != '_')
			return -1;
	return cap_from_name(name, &number) == 0 && number < 64 ? number : -1;
}

oci_strings capability_names(void)
{
	oci_strings names = { 0 };

	for (cap_value_t number = 0; number <= CAP_LAST_CAP; number++) {
		char *lower = cap_to_name(number), *name = text_copy(lower ?: "");

		cap_free(lower);
		for (char *c = name; *c; c++)
			*c = (char)toupper((unsigned char)*c);
		if (text_after(name, "CAP_"))
			LIST_APPEND(names, name);
	}
	return names;
}
