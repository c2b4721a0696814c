#include "chain.hpp"

int main(int argc, char** argv) {
    return bench::run(argc, argv, "chain", bench::Chain::default_sizes,
                      bench::time_model<bench::Chain>);
}
