#include "format/checksum.h"

#include "base/bytes.h"
#include "base/prefetch.h"

static const uint64_t checksum_p1 = 0x9E3779B185EBCA87U, checksum_p2 = 0xC2B2AE3D27D4EB4FU,
                      checksum_p3 = 0x165667B19E3779F9U, checksum_p4 = 0x85EBCA77C2B2AE63U,
                      checksum_p5 = 0x27D4EB2F165667C5U;

static inline uint64_t checksum_rotate(uint64_t x, int bits) {
    return x << bits | x >> (64 - bits);
}

static inline uint64_t checksum_round(uint64_t lane, uint64_t word) {
    return checksum_rotate(lane + word * checksum_p2, 31) * checksum_p1;
}

static inline uint64_t checksum_merge(uint64_t sum, uint64_t lane) {
    return (sum ^ checksum_round(0, lane)) * checksum_p1 + checksum_p4;
}

/* Four independent lanes over stripes of 32 bytes. */
static uint64_t checksum_stripes(const uint8_t *at, size_t n_stripes) {
    uint64_t a = checksum_p1 + checksum_p2, b = checksum_p2, c = 0, d = 0 - checksum_p1;
    for (; n_stripes > 0; n_stripes--, at += 32) {
        LOOPCD_PREFETCH((uintptr_t)at + 4096);
        a = checksum_round(a, loopcd_little_endian(at, 8));
        b = checksum_round(b, loopcd_little_endian(at + 8, 8));
        c = checksum_round(c, loopcd_little_endian(at + 16, 8));
        d = checksum_round(d, loopcd_little_endian(at + 24, 8));
    }
    const uint64_t sum = checksum_rotate(a, 1) + checksum_rotate(b, 7) + checksum_rotate(c, 12) +
                         checksum_rotate(d, 18);
    return checksum_merge(checksum_merge(checksum_merge(checksum_merge(sum, a), b), c), d);
}

uint64_t loopcd_checksum(loopcd_bytes bytes) {
    size_t at = bytes.size / 32 * 32;
    uint64_t sum = (at > 0 ? checksum_stripes(bytes.data, at / 32) : checksum_p5) + bytes.size;
    for (; bytes.size - at >= 8; at += 8) {
        sum ^= checksum_round(0, loopcd_little_endian(bytes.data + at, 8));
        sum = checksum_rotate(sum, 27) * checksum_p1 + checksum_p4;
    }
    for (; bytes.size - at >= 4; at += 4) {
        sum ^= loopcd_little_endian(bytes.data + at, 4) * checksum_p1;
        sum = checksum_rotate(sum, 23) * checksum_p2 + checksum_p3;
    }
    for (; at < bytes.size; at++)
        sum = checksum_rotate(sum ^ bytes.data[at] * checksum_p5, 11) * checksum_p1;
    sum = (sum ^ sum >> 33) * checksum_p2;
    sum = (sum ^ sum >> 29) * checksum_p3;
    return sum ^ sum >> 32;
}
