/* The checksum of packed files. It detects damage, not forgery. */
#ifndef LOOPCD_FORMAT_CHECKSUM_H
#define LOOPCD_FORMAT_CHECKSUM_H

#include "base/common.h"

/* Yann Collet's XXH64 with seed 0, in portable C. A round waits for the one before, so one
 * thread reads about 6 bytes a cycle at best. */
uint64_t loopcd_checksum(loopcd_bytes bytes);

#endif
