/*
 * Preloaded, and linked with -z initfirst. Otherwise AddressSanitizer starts inside the first
 * malloc() of the server's libraries, which hold the locale's lock then, and the server hangs.
 */
#include <stdlib.h>

__attribute__((constructor)) static void
start_sanitizer(void)
{
	void *volatile memory = malloc(1);

	free(memory);
}
