/* Reading integers and text out of bytes at any alignment. */
#ifndef LOOPCD_BASE_BYTES_H
#define LOOPCD_BASE_BYTES_H

#include "base/common.h"

#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "loopcd uses little-endian weights in place"
#endif

/* Reads `size` bytes, at most 8. */
static inline uint64_t loopcd_little_endian(const uint8_t *at, size_t size) {
    uint64_t value = 0;
    memcpy(&value, at, size);
    return value;
}

static inline loopcd_bytes loopcd_bytes_of(const char *text) {
    return (loopcd_bytes){(const uint8_t *)text, strlen(text)};
}

static inline bool loopcd_starts_with(loopcd_bytes bytes, const char *text) {
    return bytes.size >= strlen(text) && memcmp(bytes.data, text, strlen(text)) == 0;
}

static inline bool loopcd_spells(loopcd_bytes bytes, const char *text) {
    return bytes.size == strlen(text) && loopcd_starts_with(bytes, text);
}

#endif
