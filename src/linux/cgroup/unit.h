/* A container as a systemd unit: its name and its properties. No I/O. */
#pragma once

#include "linux/cgroup/control_files.h"
#include "linux/cgroup/device_rules.h"
#include "linux/cgroup/variant.h"

struct unit_property {
	const char *name;
	struct variant value;
	unsigned since; /* the first version of systemd that has it, or 0 if every supported one does */
};
typedef OCI_LIST(struct unit_property) unit_properties;

/* From "slice:prefix:name". An empty slice gives NULL. */
_must_check_ int unit_parse_path(const char *cgroups_path, const char **slice, const char **unit,
				 struct error *err);
/* "/a.slice/a-b.slice" for "a-b.slice". */
const char *slice_path(const char *slice);

void unit_add(unit_properties *properties, const char *name, struct variant value);

/*
 * At each reload, systemd rewrites the cgroup files that it knows from the unit's properties, so each such v2
 * setting must become a property too. A CPU quota is rounded up, in `settings` as well, to the whole percent
 * that systemd can store.
 */
_must_check_ int unit_add_settings(unit_properties *properties, cgroup_settings settings, bool new_unit,
				   struct error *err);
/*
 * systemd can only express an allow-list of devices, so it gets the closest one that is no stricter than the
 * policy. Our own eBPF filter enforces the exact rules.
 */
void unit_add_devices(unit_properties *properties, const struct device_policy *policy);
/* org.systemd.property.NAME. A NAME that ends in Sec takes seconds, and sets the one that ends in USec. */
_must_check_ int unit_add_annotations(unit_properties *properties, oci_pairs annotations, struct error *err);
