/* Spreads a thread's work out in short bursts. A low priority alone does not: the kernel gives the
 * thread a core of its own, and the requests queue for the others. */
#pragma once

/* This thread may rest for so long in all, from now on. */
void pacing_begin(double rest_s);

/* Call it often, with no lock held. It does nothing in a thread that has no rest left. */
void pacing_rest(void);
