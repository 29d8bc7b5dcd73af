/* What every ISA shares. Changing a constant here changes the packed file's format. */
#include "kernels/template.h"

#define SIGN(bits, i) (((bits) >> (i)) & 1 ? -1.0f : 1.0f)
#define SIGNS4(bits, i) SIGN(bits, i), SIGN(bits, (i) + 1), SIGN(bits, (i) + 2), SIGN(bits, (i) + 3)
#define SIGNS(bits) SIGNS4(bits, 0), SIGNS4(bits, 4), SIGNS4(bits, 8), SIGNS4(bits, 12)

const float loopcd_rotation_signs[LOOPCD_BLOCK] = {
    SIGNS(0x9f76), SIGNS(0x4164), SIGNS(0xbde5), SIGNS(0x5bc8), SIGNS(0xcb91), SIGNS(0xb0c1),
    SIGNS(0xf144), SIGNS(0xd76d), SIGNS(0xbd69), SIGNS(0xa6eb), SIGNS(0xec1d), SIGNS(0x87b0),
    SIGNS(0x076c), SIGNS(0xd721), SIGNS(0x7733), SIGNS(0xc6a5), SIGNS(0xf17f), SIGNS(0x3fc1),
    SIGNS(0xa623), SIGNS(0x0d46), SIGNS(0xe6a1), SIGNS(0x2827), SIGNS(0x1cfb), SIGNS(0x5f2d),
    SIGNS(0x7814), SIGNS(0xde52), SIGNS(0x3f1f), SIGNS(0x6179), SIGNS(0x8b33), SIGNS(0x1a1a),
    SIGNS(0x92ed), SIGNS(0x3fd4),
};

void loopcd_copy_padded(void *to, size_t capacity, const void *from, size_t size) {
    memmove(to, from, size);
    memset((uint8_t *)to + size, 0, capacity - size);
}
