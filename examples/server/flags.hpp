// The command line: the server's own flags, and one for each of the library's options.
#pragma once

#include "scheduler.hpp"

struct Flags {
    bool help = false;
    std::string model_path;
    std::string model_name;
    std::string host = "127.0.0.1";
    int port = 8080;
    std::string api_key;
    std::vector<std::string> origins;
    size_t max_body = size_t{4} << 20;
    Capacity capacity;
    Settings settings = {{"amx", "ask"}};
};

// Throws for a wrong call.
Flags read_flags(int argc, char **argv);
std::string help_text();
