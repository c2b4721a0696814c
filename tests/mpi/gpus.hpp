// Stands in for xgrad::cuda's choice of a GPU, which is all that choose_gpu needs of it.
#pragma once

namespace gpus {

inline int count = 0;
inline int chosen = -1;

}  // namespace gpus
