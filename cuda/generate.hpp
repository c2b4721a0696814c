// The source of a statement's kernel.
//
// The kernel sees its loop as rows by columns, each of one or more axes. A thread keeps one column
// while it goes down several rows, and neighbouring threads have neighbouring columns.
#pragma once

#include <xgrad/backend/cuda/statement.hpp>

#include <string>
#include <vector>

namespace xg::detail::cuda {

/// How an output is written. The last three write partial results, which are folded afterwards.
enum class Writing : std::uint8_t {
    none,
    direct,     // an element for every step
    by_column,  // [blocks down, columns], each folded over a block's rows
    by_row,     // [rows, groups across], each folded over neighbours in a warp
    by_block,   // [blocks]
};

/// How an input is read at a step, which takes `Form::width` neighbours on the last axis.
enum class Reading : std::uint8_t {
    number,
    single,       // one element for all of them
    pack,         // one for each
    pack_in_all,  // the same in all rows, so that a thread reads it once
};

/// A kernel's parameter is an array of 8-byte words. These come first; then the extents of the
/// axes; then for each stream its pointer or number, whether it overwrites, and its strides.
enum Word : std::uint8_t {
    rows_word,
    columns_word,
    lanes_word,
    row_steps_word,
    column_steps_word,
    blocks_across_word,
    first_extent_word
};

/// All that a kernel's source depends on, beside its statement's program.
struct Form {
    std::size_t row_axes = 0;
    std::size_t column_axes = 0;
    int width = 1;                   // 1, or the elements of 16 bytes
    bool narrow = false;             // whether indices have 32 bits
    std::vector<Reading> inputs{};   // for each operand, then the adjoint if there is one
    std::vector<Writing> outputs{};  // the gradients if there are any, then the result
};

std::string generate(const Statement& statement, const Form& form);

}  // namespace xg::detail::cuda
