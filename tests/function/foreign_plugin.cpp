// A plug-in as another release would build it. Registering it must not be attempted.
#include <cstdlib>

extern "C" [[gnu::visibility("default")]] const char* xgrad_plugin_abi() {
    return "xgrad 0.0.0";
}

extern "C" [[gnu::visibility("default")]] void xgrad_plugin_register(void* /*registry*/) {
    std::abort();
}
