#include "tools/box/copy/transfer.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/list.h"
#include "protocol/copy_stream.h"

/* For the box's side to remove a half-written file once its stream has ended. */
#define CLEAN_UP_MS 2000

struct copier {
	const struct box *box;
	struct transfer *transfer;
	struct copy_side *copy;
	struct box_call call;
	struct pipe_pair pipes;
};

#define COPIER_INIT ((struct copier){ .call = CALL_INIT, .pipes = PIPE_PAIR_INIT })

static void copier_close(struct copier *copier)
{
	pipe_pair_close(&copier->pipes);
	call_close(&copier->call);
}

/* What a source is called within a directory. It comes from the user, and never from the stream. */
static const char *name_of(const char *source)
{
	oci_strings parts = strings_split(source, "/");
	const char *last = parts.count > 0 ? parts.items[parts.count - 1] : ".";

	return text_equal(last, "..") ? "." : last;
}

static int copier_start(struct copier *copier, const struct globals *globals, enum init_program program,
			oci_strings args, struct error *err)
{
	_cleanup_(pipe_pair_close) struct pipe_pair theirs = PIPE_PAIR_INIT;
	struct call_request request = CALL_REQUEST_INIT;

	copier->copy = NEW(struct copy_side);
	copier->copy->cancel = copier->transfer->cancel;

	int result = fd_identify(copier->box->data->dir, &copier->copy->guarded);

	if (result < 0)
		return fail_code(err, result, "cannot examine %s", copier->box->data->path);
	TRY(pipe_pairs_make(false, &copier->pipes, &theirs, err));
	request.program = program;
	request.args = args;
	request.terms.args = (oci_strings)STRINGS("box cp", program == INIT_PROGRAM_PACK ? "from" : "to",
						  copier->transfer->box_path);
	request.fds[STDIN_FILENO] = theirs.in;
	request.fds[STDOUT_FILENO] = theirs.out;
	request.terms.timeout_ms = copier->transfer->timeout_ms;
	TRY(call_start(copier->box, globals, &request, &copier->call, err));
	copier->copy->ended = copier->call.monitor;
	return 0;
}

/* Closes the stream, and waits a while for the box's side to end. */
static struct report copier_finish(struct copier *copier)
{
	struct report report = { 0 };

	pipe_pair_close(&copier->pipes);
	for (int64_t left = CLEAN_UP_MS, deadline = monotonic_ms() + left; left > 0;
	     left = deadline - monotonic_ms())
		if (fd_wait(copier->call.monitor, POLLIN, (int)left) <= 0 ||
		    call_hear(&copier->call, &report))
			break;
	return report;
}

static int explain_end(const struct copier *copier, const struct report *report, struct error *err)
{
	const warning_list *warnings = &report->outcome.warnings;
	const char *cause = report_own_failure(report);

	if (report->outcome.kill_reason == KILLED_AT_TIMEOUT)
		cause = "it met the \"timeout\" limit; give a longer --timeout";
	if (!cause)
		cause = warnings->count > 0 ? warnings->items[0].text : "its process in the box was killed";
	return fail(err, EPIPE, "the copy of %s:%s was cut short: %s", copier->box->name,
		    copier->transfer->box_path, cause);
}

static int explain_failure(struct copier *copier, bool to_box, struct error *err)
{
	const struct copy_side *copy = copier->copy;
	struct report report = copier_finish(copier);
	bool there = copy->failure == COPY_FAILURE_THERE;
	const char *verb = there == to_box ? "write" : "read";
	const char *path = there ? text_format("%s:%s", copier->box->name, copy->path) : copy->path;

	switch (copy->failure) {
	case COPY_FAILURE_CLOSED:
		return explain_end(copier, &report, err);
	case COPY_FAILURE_MALFORMED:
		return fail(err, EPROTO, "the box sent a malformed stream, at %s", path);
	case COPY_FAILURE_CANCELLED:
		return fail(err, EINTR, "the copy was interrupted at %s", path);
	case COPY_FAILURE_LIMIT:
		return fail(err, EFBIG,
			    "cannot write %s: one copy may bring %" PRIu64 " bytes, the box's \"disk\" limit",
			    path, copier->box->profile.settings.disk);
	case COPY_FAILURE_GUARDED:
		return fail(err, EPERM, "cannot %s %s: agentbox keeps its boxes there", verb, path);
	default:
		if (copy->code == ENODEV)
			return fail(err, ENODEV, "cannot %s %s: it is a device, socket or FIFO", verb, path);
		return fail_code(err, copy->code, "cannot %s %s", verb, path);
	}
}

static void list_passed_over(const struct copy_side *copy, oci_strings *warnings)
{
	for (size_t i = 0; i < MIN(copy->passed_over, COPY_LISTED); i++) {
		struct error line; /* which escapes what would drive a terminal */

		error_set(&line, 0, "passed over %.700s: %s", copy->listed[i],
			  copy_is_git(name_of(copy->listed[i]))
				  ? "a box's .git is never copied to the host; `agentbox box apply` brings "
				    "commits"
				  : "devices, sockets and FIFOs are not copied");
		LIST_APPEND(*warnings, text_copy(line.message));
	}
	if (copy->passed_over > COPY_LISTED)
		LIST_APPEND(*warnings,
			    text_format("passed over %" PRIu64 " more", copy->passed_over - COPY_LISTED));
}

static int conclude(struct copier *copier, bool copied, bool to_box, struct error *err)
{
	list_passed_over(copier->copy, &copier->transfer->warnings);
	if (!copied)
		return explain_failure(copier, to_box, err);

	struct report report = copier_finish(copier);

	FOR_EACH (warning, report.outcome.warnings)
		LIST_APPEND(copier->transfer->warnings, warning->text);
	return 0;
}

int transfer_to_box(const struct box *box, const struct globals *globals, struct transfer *transfer,
		    struct error *err)
{
	_cleanup_(copier_close) struct copier copier = COPIER_INIT;

	copier.box = box;
	copier.transfer = transfer;
	TRY(copier_start(&copier, globals, INIT_PROGRAM_UNPACK,
			 (oci_strings)STRINGS(transfer->box_path, name_of(transfer->host_path)), err));

	struct copy_side *copy = copier.copy;

	copy->stream = copier.pipes.out;

	bool copied = copy_pack(copy, transfer->host_path);

	/* If the box's side has stopped reading, its answer says why. */
	if (copied || copy->failure == COPY_FAILURE_CLOSED) {
		copy->stream = copier.pipes.in;
		copied = copy_receive(copy) && ((copied && copy->record.type == COPY_END) ||
						copy_fail(copy, COPY_FAILURE_MALFORMED));
	}
	return conclude(&copier, copied, true, err);
}

/* The kernel follows a link that has "/" or "/." after it, even with O_NOFOLLOW. */
static const char *without_trailing_slash(const char *path)
{
	size_t length = strlen(path);

	while (length > 1 &&
	       (path[length - 1] == '/' || (path[length - 1] == '.' && path[length - 2] == '/')))
		length--;
	return text_copy_part(path, length);
}

/* The host's new files show through a copy-on-write workspace, so the copy would go on to copy them. */
static bool lies_in_source(const struct box_record *record, const char *source, const char *target)
{
	if (!record->workspace || !path_within(target, record->workspace))
		return false;
	source = path_clean(path_absolute(record->config.process.cwd, source));
	target = path_clean(
		text_format("%s/%s", record->workspace_destination, target + strlen(record->workspace)));
	return path_within(target, source) && !text_equal(target, source);
}

static int check_destination(const struct box *box, const char *source, const char *destination,
			     struct error *err)
{
	const char *name = name_of(source);
	struct stat status;
	const char *absolute;
	bool exists = lstat(destination, &status) == 0;

	/* An earlier copy, or a command with --rw, may have put it there. */
	if (exists && S_ISLNK(status.st_mode))
		return fail(err, ELOOP,
			    "cannot write %s: it is a symbolic link; name the place that it leads to",
			    destination);
	TRY(path_from_cwd(destination, &absolute, err));

	const char *parent = path_parent(absolute);
	const char *target = exists && S_ISDIR(status.st_mode)
				     ? path_absolute(path_real(destination) ?: absolute, name)
				     : path_absolute(path_real(parent) ?: parent, name_of(absolute));
	oci_strings parts = strings_split(target, "/");

	FOR_EACH (part, parts)
		if (copy_is_git(*part))
			return fail(
				err, EPERM,
				"cannot write %s: nothing of a box's goes into a .git; `agentbox box apply` "
				"brings commits",
				target);
	if (path_within(target, box->data->path))
		return fail(err, EPERM, "cannot write %s: agentbox keeps its boxes there", target);
	if (lies_in_source(&box->record, source, target))
		return fail(err, EINVAL,
			    "cannot copy %s:%s into itself, as the box sees %s; choose a place outside the "
			    "workspace, or copy SRC/. to the same directory",
			    box->name, source, target);
	return 0;
}

int transfer_from_box(const struct box *box, const struct globals *globals, struct transfer *transfer,
		      struct error *err)
{
	_cleanup_(copier_close) struct copier copier = COPIER_INIT;
	const char *name = name_of(transfer->box_path);
	const char *destination = without_trailing_slash(transfer->host_path);
	struct stat status;

	copier.box = box;
	copier.transfer = transfer;
	TRY(check_destination(box, transfer->box_path, destination, err));
	/* The slash still says that only a directory may go there. */
	if (!text_equal(destination, transfer->host_path) &&
	    (lstat(destination, &status) < 0 || !S_ISDIR(status.st_mode)))
		destination = text_format("%s/", destination);
	TRY(copier_start(&copier, globals, INIT_PROGRAM_PACK, (oci_strings)STRINGS(transfer->box_path), err));
	copier.copy->stream = copier.pipes.in;
	copier.copy->without_git = true;
	copier.copy->room = box->profile.settings.disk ?: UINT64_MAX;
	return conclude(&copier, copy_unpack(copier.copy, destination, name), false, err);
}
