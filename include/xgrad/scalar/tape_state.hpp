// The part of a tape that does not depend on its number type: its blocks of memory, and which of a
// thread's tapes is recording.
//
// Each new or cleared tape takes a new recording number, which its Reals carry. So a comparison
// with the thread's cursor finds a Real of another tape, of another thread, or from before `clear`.
#pragma once

#include <xgrad/core/errors.hpp>
#include <xgrad/core/pooled.hpp>

namespace xg::detail {

inline constexpr std::uint32_t block_entries = 512;
inline constexpr std::uint32_t max_tape_entries = ~std::uint32_t{0} - (block_entries - 1);

/// Where a module has found the thread's cursor. The idle one has no room, and is never written.
[[XGRAD_PER_MODULE]] inline constinit TapeCursor idle_cursor;
[[XGRAD_PER_MODULE]] inline constinit thread_local TapeCursor* found_cursor = &idle_cursor;

enum class Refusal : std::uint8_t { none, foreign, full, no_memory };

class TapeState {
public:
    struct Release {
        void operator()(TapeState* state) const { state->release(); }
    };
    using Owner = std::unique_ptr<TapeState, Release>;

    /// An empty tape, which is the thread's current one. Entry 0 stands for no operand.
    [[gnu::noinline]] static Owner open(std::size_t entry_bytes, std::uint64_t limit) {
        Owner state(new (pool::allocate(sizeof(TapeState))) TapeState(entry_bytes, limit));
        state->add_block();
        state->attached_ = true;
        state->renumber();
        state->enter(thread_cursor());
        free_abandoned(thread_cursor());
        return state;
    }

    TapeState(const TapeState&) = delete;
    TapeState& operator=(const TapeState&) = delete;

    RecordingNumber recording() const { return recording_; }
    void* block(std::size_t number) const { return blocks_[number]; }
    std::size_t capacity() const { return blocks_.size() * block_entries; }
    std::size_t bytes() const { return capacity() * entry_bytes_; }

    /// Makes this the thread's current tape. `GraphError` if it is another thread's.
    TapeCursor& resume(const char* op) const {
        if (found_cursor->tapes != this && !switch_to(thread_cursor(), recording_)) {
            fail<GraphError>({op, ": this tape was made on another thread; give each its own"});
        }
        return *found_cursor;
    }

    /// Starts a new recording.
    void clear() {
        TapeCursor& cursor = resume("clear");
        renumber();
        place(cursor, 1);
    }

    /// Forgets all but the first `size` entries.
    void rewind(std::size_t size) const { place(resume("rewind"), size); }

    /// Ends the recording, which any thread may then sweep or release.
    void close() {
        TapeCursor& cursor = resume("close");
        attached_ = false;
        cursor = {.tapes = older_};
        if (older_ != nullptr) {
            older_->place(cursor, older_->size_);
        }
    }

    /// Makes room for an entry on the tape of two operands, which it makes the current one. It does
    /// not throw, or g++ would keep all of the caller's numbers on the stack.
    [[gnu::cold, gnu::noinline]] static Refusal make_room(RecordingNumber a,
                                                          RecordingNumber b) noexcept {
        TapeCursor& cursor = thread_cursor();
        if (a != b || !switch_to(cursor, a)) {
            return Refusal::foreign;
        }
        TapeState& tape = *cursor.tapes;
        if (cursor.size == cursor.room) {
            if (cursor.size > tape.limit_) {
                return Refusal::full;
            }
            try {
                if (cursor.size == tape.capacity()) {
                    tape.add_block();
                }
            } catch (const std::bad_alloc&) {
                return Refusal::no_memory;
            }
            tape.use_block(cursor, cursor.size / block_entries);
        }
        return Refusal::none;
    }

    [[noreturn, gnu::cold, gnu::noinline]] static void refuse(const char* op, Refusal why) {
        if (why == Refusal::no_memory) {
            throw std::bad_alloc();
        }
        if (why == Refusal::full) {
            fail<GraphError>({op, ": the tape is full, at its limit of ",
                              thread_cursor().tapes->limit_,
                              " entries; record less at a time, and clear() between"});
        }
        fail<GraphError>(
            {op,
             ": a Real is from another tape, from another thread, from before clear(), or "
             "from a tape that has ended; give its value_of to input() for a new one"});
    }

private:
    TapeState(std::size_t entry_bytes, std::uint64_t limit)
        : entry_bytes_(entry_bytes), limit_(std::min<std::uint64_t>(limit, max_tape_entries - 1)) {}
    ~TapeState() {
        for (void* const block : blocks_) {
            pool::deallocate(block, block_entries * entry_bytes_);
        }
    }

    static TapeCursor& thread_cursor() { return *(found_cursor = &this_thread().tape); }

    /// Brings the thread's tape with this recording to the front, if it has one.
    static bool switch_to(TapeCursor& cursor, RecordingNumber recording) {
        TapeState** link = &cursor.tapes;
        while (*link != nullptr && ((*link)->recording_ != recording || (*link)->abandoned_)) {
            link = &(*link)->older_;
        }
        TapeState* const found = *link;
        if (found != nullptr && link != &cursor.tapes) {
            *link = found->older_;
            found->enter(cursor);
        }
        return found != nullptr;
    }

    void enter(TapeCursor& cursor) {
        if (cursor.tapes != nullptr) {
            cursor.tapes->size_ = cursor.size;
        }
        older_ = std::exchange(cursor.tapes, this);
        place(cursor, size_);
    }

    void place(TapeCursor& cursor, std::size_t size) const {
        cursor.recording = recording_;
        cursor.size = size;
        use_block(cursor, (size - 1) / block_entries);
    }

    void use_block(TapeCursor& cursor, std::size_t number) const {
        cursor.origin = reinterpret_cast<std::uintptr_t>(blocks_[number]) -
                        number * block_entries * entry_bytes_;
        cursor.room = std::min<std::size_t>((number + 1) * block_entries, limit_ + 1);
    }

    /// The numbers wrap around, while a tape may live on.
    void renumber() {
        for (bool taken = true; taken;) {
            recording_ = RecordingNumber{++process().last_recording};
            taken = recording_ == RecordingNumber::none;
            for (const TapeState* tape = this_thread().tape.tapes; tape != nullptr;
                 tape = tape->older_) {
                taken = taken || (tape != this && tape->recording_ == recording_);
            }
        }
    }

    void add_block() {
        blocks_.reserve(std::bit_ceil(blocks_.size() + 1));
        blocks_.push_back(pool::allocate(block_entries * entry_bytes_));
    }

    void release() {
        if (attached_ && !switch_to(thread_cursor(), recording_)) {
            abandoned_ = true;  // its own thread may still point to it, and frees it in `open`
            return;
        }
        if (attached_) {
            close();
        }
        destroy();
    }

    static void free_abandoned(TapeCursor& cursor) {
        for (TapeState** link = &cursor.tapes->older_; *link != nullptr;) {
            if ((*link)->abandoned_) {
                std::exchange(*link, (*link)->older_)->destroy();
            } else {
                link = &(*link)->older_;
            }
        }
    }

    void destroy() {
        this->~TapeState();
        pool::deallocate(this, sizeof(TapeState));
    }

    std::size_t entry_bytes_;
    std::size_t limit_;
    PoolVector<void*> blocks_;
    RecordingNumber recording_{};
    std::size_t size_ = 1;  // while another tape is the current one
    TapeState* older_ = nullptr;
    bool attached_ = false;
    std::atomic<bool> abandoned_ = false;  // another thread has destroyed its Tape
};

}  // namespace xg::detail
