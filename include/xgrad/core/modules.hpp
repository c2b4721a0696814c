// How the modules of a process, its program and its shared libraries, agree on one variable.
//
// The dynamic linker does not do it for them: -fvisibility=hidden, a version script, or a program
// that calls dlopen and was linked without -rdynamic each leave a module with a copy of its own.
// So every module carries an ELF note that points at its copy, and all use that of the module
// which was loaded first. Notes stay in the program headers whatever is hidden or stripped.
#pragma once

#include <xgrad/core/config.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__ELF__) && defined(__LP64__)

#define XGRAD_PER_MODULE gnu::visibility("hidden")

/// Gives a `XGRAD_PER_MODULE` variable the name by which the note knows it.
#define XGRAD_NOTED asm("xgrad_process")

namespace xg::detail::elf {

// Declared here, since <link.h> would define thousands of macros.

struct Segment {
    std::uint32_t type, flags;
    std::uint64_t offset, address, physical_address, file_size, size, alignment;
};

struct Module {
    std::uintptr_t base;
    const char* name;  // empty for the program
    const Segment* segments;
    std::uint16_t segment_count;
};

struct NoteHeader {
    std::uint32_t name_size, content_size, type;
};

int for_each_module(int (*visit)(Module*, std::size_t, void*), void* data) asm("dl_iterate_phdr");

/// Weak, so that it needs no -ldl. A process without it cannot unload anything either.
[[gnu::weak]] void* open_module(const char* name, int flags) asm("dlopen");

/// The variable that a module's note points at, or null.
inline void* noted_variable(const Module& module) {
    constexpr std::uint32_t note_segment = 4;
    constexpr std::uint32_t name_size = sizeof(XGRAD_INTERFACE);
    for (std::size_t i = 0; i < module.segment_count; ++i) {
        const Segment& segment = module.segments[i];
        const std::size_t unit = segment.alignment == 8 ? 8 : 4;
        const auto padded = [unit](std::size_t size) { return (size + unit - 1) / unit * unit; };
        for (std::size_t at = 0;
             segment.type == note_segment && at + sizeof(NoteHeader) <= segment.size;) {
            auto* const note = reinterpret_cast<char*>(module.base + segment.address + at);
            NoteHeader header{};
            std::memcpy(&header, note, sizeof(header));
            const std::size_t content = padded(sizeof(header) + header.name_size);
            if (header.name_size == name_size &&
                std::memcmp(note + sizeof(header), XGRAD_INTERFACE, name_size) == 0) {
                std::int32_t distance = 0;
                std::memcpy(&distance, note + content, sizeof(distance));
                return note + content + distance;
            }
            at += content + padded(header.content_size);
        }
    }
    return nullptr;
}

}  // namespace xg::detail::elf

namespace xg::detail {

/// The first module's copy of the `XGRAD_NOTED` variable. If that is a library other than the
/// caller's, it is kept loaded from now on.
[[XGRAD_PER_MODULE]] inline void* first_copy(void* own) {
    asm(".pushsection .note.xgrad, \"a\", %note\n"
        ".balign 4\n"
        ".long 3f - 2f, 4, 1\n"
        "2: .asciz \"" XGRAD_INTERFACE
        "\"\n"
        "3: .balign 4\n"
        ".long xgrad_process - .\n"
        ".popsection");
    struct Found {
        void* copy = nullptr;
        const char* module = "";
    } found;
    elf::for_each_module(
        [](elf::Module* module, std::size_t /*size*/, void* result) {
            void* const copy = elf::noted_variable(*module);
            *static_cast<Found*>(result) = {copy, module->name};
            return copy != nullptr ? 1 : 0;
        },
        &found);
    if (found.copy == nullptr || found.copy == own) {  // a linker script may have dropped notes
        return own;
    }
    if (*found.module != '\0' && elf::open_module != nullptr) {
        constexpr int lazy = 1;  // RTLD_LAZY. The handle is never closed.
        elf::open_module(found.module, lazy);
    }
    return found.copy;
}

}  // namespace xg::detail

#else  // the linker is relied on

#define XGRAD_PER_MODULE gnu::visibility("default")
#define XGRAD_NOTED

namespace xg::detail {

inline void* first_copy(void* own) {
    return own;
}

}  // namespace xg::detail

#endif
