/* The input is taken as a query of the workload's, and as a name server's reply to its own question. */
#include <stdlib.h>
#include <string.h>

#include "gateway/dns.h"

#define HEADER_SIZE 12

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A name that we accept must go out as the same name. */
static void ask_again(const struct dns_question *question)
{
	struct dns_question asked = *question, again;
	uint8_t message[DNS_MESSAGE_SIZE];

	if (host_name_parse(question->name, strlen(question->name), asked.name) &&
	    (!dns_read_query(message, dns_write_query(message, &asked), &again) ||
	     strcmp(again.name, question->name) != 0 || again.end != question->end))
		abort();
}

static void answer(const uint8_t *query, const struct dns_question *question)
{
	struct in6_addr address = address_from_ipv4("\xc0\x00\x02\x01");
	uint8_t message[DNS_MESSAGE_SIZE];
	struct dns_answer found;

	memcpy(message, query, question->end);

	size_t length = dns_write_reply(message, question, true, &address);

	if (dns_read_reply(message, length, question, &found) != DNS_REPLY_ANSWERED ||
	    found.count != (question->type == DNS_TYPE_A))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t query[DNS_MESSAGE_SIZE];
	size_t length = size < sizeof(query) ? size : sizeof(query);
	struct dns_question question;
	struct dns_answer found = { 0 };

	if (dns_read_query(data, size, &question) && question.end > size)
		abort();
	if (size < HEADER_SIZE)
		return 0;
	memcpy(query, data, length);
	query[2] &= 0x7f; /* not a reply */
	if (!dns_read_query(query, length, &question))
		return 0;
	ask_again(&question);
	if (question.type != DNS_TYPE_A && question.type != DNS_TYPE_AAAA)
		return 0;
	answer(query, &question);
	if (dns_read_reply(data, size, &question, &found) != DNS_REPLY_ANSWERED && found.count > 0)
		abort();
	return 0;
}
