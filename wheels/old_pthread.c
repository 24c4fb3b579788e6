/* Shows the linker where these functions were before glibc 2.34 moved them into libc. Linked
 * against that libc they would get its new symbol versions, which older systems lack; every later
 * glibc still answers to the old ones, which old_pthread.map gives for x86-64.
 *
 * This library is neither shipped nor run: a wheel loads the system's libpthread.so.0. */

void pthread_condattr_setclock(void) {}
void pthread_create(void) {}
void pthread_join(void) {}
void pthread_sigmask(void) {}
