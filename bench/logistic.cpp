#include "logistic.hpp"

int main(int argc, char** argv) {
    return bench::run(argc, argv, "logistic", bench::Logistic::default_sizes,
                      bench::time_model<bench::Logistic>);
}
