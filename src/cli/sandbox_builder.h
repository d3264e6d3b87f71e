/* The runtime as a helper of `sandbox`: it builds one container, hands it to its monitor, and exits. */
#pragma once

/* Returns the exit status. */
int sandbox_builder_main(void);
