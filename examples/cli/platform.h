/* The little that differs between POSIX and Windows. */
#ifndef CLI_PLATFORM_H
#define CLI_PLATFORM_H

#include "common.h"

/* Makes the arguments UTF-8, and the standard streams carry bytes unchanged. */
void platform_start(int *argc, char ***argv);

FILE *open_file(const char *utf8_path, const char *mode);
bool truncate_file(FILE *file, size_t size);

bool is_terminal(FILE *stream);
bool wants_colour(FILE *stream);

/* Appends a line of standard input without its ending. False at the end of input, or on Ctrl-C. */
bool read_line(text_buffer *line);

/* Whether the terminal already holds input beyond the line just read, as it does in a paste. */
bool more_is_typed(void);

/* A terminal may silently drop what follows this many bytes of a line. */
enum { TERMINAL_LINE_BYTES = 4095 };

/* From now on Ctrl-C only sets a flag. */
void catch_interrupts(void);
bool interrupted(void);
void forget_interrupt(void);

#endif
