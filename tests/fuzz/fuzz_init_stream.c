/* What a sandbox's init sends, if the workload has taken it over. Whatever passes must give a sound report.
 */
#include "fuzz.h"

#include "protocol/init_messages.h"
#include "protocol/report.h"

static void fuzz(const char *text, size_t length)
{
	struct init_message message = { 0 };
	struct report report = { 0 };
	struct json *root;
	struct error err;

	memcpy(&message, text, length < sizeof(message) ? length : sizeof(message));
	if (!init_message_is_valid(&message) || message.type != INIT_EXITED)
		return;
	report.outcome.wait_status = OCI_INT(message.value);
	report.outcome.cpu_us = OCI_UINT(message.cpu_us);
	require_round_trip(&outcome_schema, &report.outcome, sizeof(report.outcome));
	REQUIRE(report_exit_code(&report) >= 0 && report_exit_code(&report) <= UINT8_MAX);

	const char *printed = document_print(report_to_json(&report), 0);

	REQUIRE(document_parse("report", printed, strlen(printed), 0, &root, &err) == 0);
}
