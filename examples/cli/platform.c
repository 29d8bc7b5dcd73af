#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif

#include "platform.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Longer than the gaps within a paste, and shorter than those between keys. */
enum { PASTE_GAP_MILLISECONDS = 20 };

static atomic_bool interrupt_flag;

static bool read_stream_line(text_buffer *line) {
    const size_t start = line->size;
    int c = 0;
    text_append(line, "", 0);
    while ((c = getchar()) != EOF && c != '\n')
        text_append(line, &(char){(char)c}, 1);
    if (line->size > start && line->data[line->size - 1] == '\r')
        line->data[--line->size] = '\0';
    if (ferror(stdin)) {
        clearerr(stdin);
        return false;
    }
    return c != EOF || line->size > start;
}

#ifdef _WIN32

#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <shellapi.h>

static wchar_t *widen(const char *utf8) {
    const int size = MultiByteToWideChar(CP_UTF8, 0, utf8, -1, NULL, 0);
    wchar_t *wide = allocate((size_t)size, sizeof *wide);
    MultiByteToWideChar(CP_UTF8, 0, utf8, -1, wide, size);
    return wide;
}

static char *narrow(const wchar_t *wide) {
    const int size = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *utf8 = allocate((size_t)size, 1);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, utf8, size, NULL, NULL);
    return utf8;
}

static HANDLE handle_of(FILE *stream) {
    return (HANDLE)_get_osfhandle(_fileno(stream));
}

void platform_start(int *argc, char ***argv) {
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), argc);
    if (!wide)
        fail("cannot read the command line");
    *argv = allocate((size_t)*argc + 1, sizeof **argv);
    for (int i = 0; i < *argc; i++)
        (*argv)[i] = narrow(wide[i]);
    LocalFree(wide);

    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    SetConsoleOutputCP(CP_UTF8);
    DWORD mode = 0;
    if (GetConsoleMode(handle_of(stdout), &mode))
        SetConsoleMode(handle_of(stdout), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

FILE *open_file(const char *utf8_path, const char *mode) {
    wchar_t *wide_path = widen(utf8_path), *wide_mode = widen(mode);
    FILE *file = _wfopen(wide_path, wide_mode);
    free(wide_path);
    free(wide_mode);
    return file;
}

bool truncate_file(FILE *file, size_t size) {
    return _chsize_s(_fileno(file), (long long)size) == 0;
}

bool is_terminal(FILE *stream) {
    DWORD mode = 0;
    return GetConsoleMode(handle_of(stream), &mode);
}

/* A console gives whole characters only as UTF-16. */
bool read_line(text_buffer *line) {
    if (!is_terminal(stdin))
        return read_stream_line(line);
    wchar_t wide[8192];
    DWORD n = 0;
    if (!ReadConsoleW(handle_of(stdin), wide, COUNT(wide) - 1, &n, NULL) || n == 0) {
        interrupt_flag = GetLastError() == ERROR_OPERATION_ABORTED;
        return false;
    }
    wide[n] = L'\0';
    wide[wcscspn(wide, L"\r\n")] = L'\0';
    char *utf8 = narrow(wide);
    text_format(line, "%s", utf8);
    free(utf8);
    return wide[0] != 0x1A; /* Ctrl-Z ends the input */
}

bool more_is_typed(void) {
    INPUT_RECORD events[64];
    DWORD n = 0;
    Sleep(PASTE_GAP_MILLISECONDS);
    if (!PeekConsoleInputW(handle_of(stdin), events, COUNT(events), &n))
        return false;
    for (const INPUT_RECORD *event = events; event < events + n; event++)
        if (event->EventType == KEY_EVENT && event->Event.KeyEvent.bKeyDown &&
            event->Event.KeyEvent.uChar.UnicodeChar)
            return true;
    return false;
}

static BOOL WINAPI on_interrupt(DWORD event) {
    interrupt_flag = true;
    return event == CTRL_C_EVENT;
}

void catch_interrupts(void) {
    SetConsoleCtrlHandler(on_interrupt, TRUE);
}

#else

#include <poll.h>
#include <termios.h>
#include <unistd.h>

void platform_start(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    if (is_terminal(stdin))
        setvbuf(stdin, NULL, _IONBF, 0); /* more_is_typed cannot see into a buffer */
}

FILE *open_file(const char *utf8_path, const char *mode) {
    return fopen(utf8_path, mode);
}

bool truncate_file(FILE *file, size_t size) {
    return ftruncate(fileno(file), (off_t)size) == 0;
}

bool is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

bool read_line(text_buffer *line) {
    return read_stream_line(line);
}

bool more_is_typed(void) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, PASTE_GAP_MILLISECONDS) > 0)
        return true;
    /* A paste's last line may have no ending, and then shows only with line editing off. */
    struct termios editing;
    if (tcgetattr(STDIN_FILENO, &editing) != 0)
        return false;
    struct termios direct = editing;
    direct.c_lflag &= ~(tcflag_t)ICANON;
    direct.c_cc[VMIN] = 1;
    direct.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &direct);
    const bool waiting = poll(&input, 1, 0) > 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &editing);
    return waiting;
}

static void on_interrupt(int number) {
    (void)number;
    interrupt_flag = true;
}

/* Without SA_RESTART, so that Ctrl-C also ends a wait for input. */
void catch_interrupts(void) {
    struct sigaction action = {.sa_handler = on_interrupt};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
}

#endif

bool wants_colour(FILE *stream) {
    const char *refusal = getenv("NO_COLOR");
    return is_terminal(stream) && !(refusal && *refusal);
}

bool interrupted(void) {
    return interrupt_flag;
}

void forget_interrupt(void) {
    interrupt_flag = false;
}
