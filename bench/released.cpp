// The workloads that are also built on the headers of release 0.1.0.
#include "streams.hpp"

namespace {

const bench::Offer released{{"stream", {32, 64}, bench::time_stream<xg::nn::Gru<float>>}};

}  // namespace
